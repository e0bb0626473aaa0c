- hosts: all
  gather_facts: false
  tasks:
  - dpkg_selections: {name: t-down, selection: hold}
  - apt: {upgrade: safe, force_apt_get: true}
  - dpkg_selections: {name: t-down, selection: install}
  - apt: {name: '*', state: latest, force_apt_get: true}
  - apt: {upgrade: dist, update_cache: true}
  - apt: {upgrade: full, force_apt_get: true}
  - dpkg_selections: {name: t-second, selection: deinstall}
  - dpkg_selections: {name: t-second, selection: purge}
