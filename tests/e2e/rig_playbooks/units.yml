- hosts: all
  tasks:
  - {service: {name: t-a, state: started, enabled: true}, notify: restart}
  - ansible.builtin.service: name=t-b.service state=stopped enabled=no
  - systemd: {name: t-c, state: reloaded}
  - systemd: {unit: t-c, state: restarted, scope: system}
  - systemd_service: {name: t-d, masked: true}
  - {systemd: {name: t-d, state: started}, ignore_errors: true}
  - systemd: {name: t-d, state: stopped, enabled: false}
  - systemd: {name: t-e, masked: false, enabled: true, state: started}
  - systemd: {name: t-f, state: reloaded}
  - systemd: {name: t-static, enabled: true}
  - systemd: {name: t-static, enabled: false}
  - systemd: {name: "{{ item }}", enabled: true, state: started}
    loop: [t-each@one, t-tick.timer]
  - systemd: {name: t-slow, state: started, no_block: true}
  - {systemd: {name: t-broken, state: started}, ignore_errors: true}
  - {systemd: {name: t-invalid, state: stopped}, ignore_errors: true}
  - {service: {name: t-missing, state: stopped}, ignore_errors: true}
  - {systemd: {name: t-missing, enabled: false}, ignore_errors: true}
  - systemd: {name: t-never, masked: true}
  - shell: printf '[Unit]\nDescription=edited\n' | install -D -m 644 /dev/stdin /etc/systemd/system/t-c.service.d/a.conf
  - {systemd: {daemon_reload: true}, notify: never}
  - shell: systemctl show -P Description t-c >>/var/log/events
  - shell: cp /usr/lib/systemd/system/t-a.service /etc/systemd/system/t-late.service
  - systemd: {name: t-late, daemon_reload: true, state: started}
  - systemd: {daemon_reexec: true}
  handlers:
  - {name: restart, service: {name: t-f, state: restarted}}
  - {name: never, shell: echo never >>/var/log/handlers}
