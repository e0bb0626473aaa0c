- hosts: all
  become: true
  tasks:
  - {apt: {name: [t-plain, t-second], update_cache: true, lock_timeout: 120}, notify: first}
  - apt: pkg=t-many-* state=present cache_valid_time=3600
  - {apt: {name: t-nothing-*}, ignore_errors: true}
  - {apt: {name: [t-never, t-missing]}, ignore_errors: true}
  - {ansible.builtin.apt: {name: t-exact=2}, notify: second}
  - {apt: {name: t-exact=9}, ignore_errors: true}
  - apt: {name: 't-like=1.*,t-least>=2'}
  - {apt: {name: t-down=1}, ignore_errors: true}
  - apt: {name: t-down=1, allow_downgrade: true}
  - apt: {name: t-forced=1, force: true}
  - apt: {name: t-newest, state: latest}
  - apt: {name: [t-only, t-never], state: latest, only_upgrade: true}
  - apt: {name: [t-parent, t-user, t-hints-a, t-virtual]}
  - apt: {name: t-child}
  - apt: {name: t-hints-b, install_recommends: false}
  - apt: {name: t-ported, default_release: backports}
  - {apt: {name: t-unsigned}, ignore_errors: true}
  - apt: {name: t-unsigned, allow_unauthenticated: true}
  - dpkg_selections: {name: "{{ item }}", selection: hold}
    loop: [t-exact, t-held]
  - {apt: {name: t-held=2}, ignore_errors: true}
  - apt: {name: t-held=2, allow_change_held_packages: true}
  - apt: {name: [t-gone, t-missing, t-plain=1], state: absent}
  - apt: {name: t-purged, state: absent, purge: true}
  - apt: {autoremove: true, purge: true}
  - apt: {name: t-user, state: absent, autoremove: true}
  handlers:
  - {name: second, shell: echo second >>/var/log/handlers}
  - {name: first, shell: echo first >>/var/log/handlers}
