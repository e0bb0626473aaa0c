# shellcheck shell=bash
# The units that units.yml works on. Each service logs what happens to it.
cd /usr/lib/systemd/system || exit
for name in a b c d e f static each@; do
  cat >"t-$name.service" <<'END'
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=sh -c 'echo start %n >>/var/log/events'
ExecReload=sh -c 'echo reload %n >>/var/log/events'
ExecStop=sh -c 'echo stop %n >>/var/log/events'
END
  [[ $name == static ]] || printf '[Install]\nWantedBy=multi-user.target\n' >>"t-$name.service"
done
printf '[Service]\nType=oneshot\nExecStart=false\n' >t-broken.service
printf '[Service]\nType=oneshot\nExecStart=sleep infinity\n' >t-slow.service
printf '[Service]\nType=simple\n' >t-invalid.service
printf '[Timer]\nOnActiveSec=1d\nUnit=t-static.service\n[Install]\nWantedBy=timers.target\n' >t-tick.timer
# One at a time, since the order of their lines in the log is compared.
systemctl enable --now t-b
systemctl enable --now t-c
systemctl mask t-e
