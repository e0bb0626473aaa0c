- hosts: all
  gather_facts: false
  tasks:
  - {group: {name: t-staff, gid: 3000}, notify: note}
  - group: name=t-daemons system=yes
  - {group: {name: t-twin, gid: 3000}, ignore_errors: true}
  - group: {name: t-twin, gid: 3000, non_unique: true}
  - group: {name: t-renumbered, gid: 3200}
  - group: {name: t-old, state: absent}
  - {group: {name: t-changed, state: absent}, ignore_errors: true}
  - {user: {name: t-plain}, notify: note}
  - user:
      name: t-full
      uid: 4000
      group: t-staff
      groups: [t-side, adm]
      comment: Full Name
      home: /srv/homes/deep/full
      shell: /bin/bash
      password: $6$salt$hash
  - user: {name: t-daemons, system: true, create_home: false}
  - {user: {name: t-copy, uid: 4000}, ignore_errors: true}
  - user: {name: t-copy, uid: 4000, non_unique: true, password: $6$a$b, password_lock: true}
  - {user: {name: t-lost, groups: t-missing}, ignore_errors: true}
  - user: {name: t-changed, uid: 4100, group: '3200', groups: 'adm,t-staff', comment: New, shell: /bin/false, password: $6$c$d}
  - user: {name: t-moved, home: /srv/homes/moved, move_home: true, groups: adm, append: true}
  - user: {name: t-homeless, groups: ''}
  - user: {name: t-locked, password: $6$e$f, update_password: on_create, password_lock: true}
  - user: {name: t-opened, password_lock: false, groups: [], home: /srv/homes/new}
  - user: {name: t-left, state: absent}
  - user: {name: t-removed, state: absent, remove: true}
  - {user: {name: t-busy, state: absent}, ignore_errors: true}
  - user: {name: t-busy, state: absent, force: true}
  handlers:
  - {name: note, shell: echo note >>/var/log/handlers}
