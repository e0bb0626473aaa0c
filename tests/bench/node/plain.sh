# shellcheck shell=bash
# The work of the four playbooks, as someone who wants only speed would write it.
# `mirror` is defined before this.
if [[ ! -e /etc/site/network.conf ]]; then
  for name in main extra; do
    curl -fsS -o /etc/apt/trusted.gpg.d/site-$name.asc "${mirror:?}/$name.asc"
    echo "deb $mirror/apt/$name ./" >/etc/apt/sources.list.d/site-$name.list
  done
  apt-get -q update
  DEBIAN_FRONTEND=noninteractive apt-get -qy install \
    openmpi-bin libopenmpi-dev nfs-common docker.io t-plain t-extra t-service-a t-service-b
  printf '%s hold\n' t-plain t-extra | dpkg --set-selections
  mkdir -p /etc/site /etc/systemd/system/t-service-a.service.d
  echo '* - memlock unlimited' >/etc/site/limits.conf
  echo channels=16 >/etc/site/network.conf
  echo SITE_SOFTWARE=/opt/software >>/etc/environment
  printf '[Service]\nLimitNOFILE=4096\n' >/etc/systemd/system/t-service-a.service.d/limits.conf
  systemctl enable --now t-service-a t-service-b
fi
for script in /opt/scripts/*; do bash "$script"; done
