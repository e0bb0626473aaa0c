- hosts: all
  tasks:
  - {dnf: {name: 't-plain, t-exact-1', update_cache: true, lock_timeout: 60}, notify: note}
  - yum: {name: [t-many-*, t-excluded-1, t-gone, t-parent, t-hints-a, t-virtual, t-stays-1-1], state: installed}
  - {dnf: {name: [t-second, t-missing]}, ignore_errors: true}
  - dnf: {name: t-down-1, allow_downgrade: true}
  - package: {name: [t-newest, t-second], state: latest}
  - dnf: {name: [t-hints-b, '@Test Tools'], install_weak_deps: false}
  - {dnf: {name: t-rival}, ignore_errors: true}
  - dnf: {name: t-rival, allowerasing: true}
  - dnf: {name: [/srv/tasks/dnf/files/t-file-2.rpm, URL/dnf/files/t-download-1.rpm]}
  - dnf: {name: /srv/tasks/dnf/files/t-file-1.rpm}
  - {dnf: {name: /srv/tasks/dnf/unsigned/t-unsigned-1.rpm}, ignore_errors: true}
  - dnf: {name: /srv/tasks/dnf/unsigned/t-unsigned-1.rpm, disable_gpg_check: true}
  - dnf: {name: [t-parent, t-missing, t-gone-1, t-plain-1], state: removed}
  - yum_repository: {name: extra, description: Extra, baseurl: URL/dnf/extra, gpgkey: URL/extra.asc, gpgcheck: yes, enabled: no}
  - {dnf: {name: t-extra}, ignore_errors: true}
  - dnf: {name: t-extra, enablerepo: 'extra,nowhere', disablerepo: '*'}
  - yum_repository:
      name: everything
      file: shared
      reposdir: /etc/other-repos
      description: Every setting
      baseurl: [http://127.0.0.2/a, http://127.0.0.2/$basearch]
      gpgkey: [file:///a, file:///b]
      metalink: http://127.0.0.2/metalink
      mirrorlist: http://127.0.0.2/list
      exclude: [a*, b]
      includepkgs: c,d
      cost: 5
      priority: '10'
      metadata_expire: 1h
      proxy: _none_
      retries: 2
      timeout: 30
      module_hotfixes: true
      repo_gpgcheck: 0
      skip_if_unavailable: 'yes'
      sslverify: false
      mode: '0640'
      owner: daemon
      group: adm
  - yum_repository: {name: brief, description: Brief, baseurl: 'file:///x', reposdir: /etc/other-repos}
  - yum_repository: {name: brief, state: absent, reposdir: /etc/other-repos}
  - {yum_repository: {name: a, description: A, baseurl: 'file:///x', reposdir: /nowhere}, ignore_errors: true}
  handlers:
  - {name: note, shell: echo note >>/var/log/handlers}
