- name: Packages and services
  hosts: all
  become: true
  vars:
    packages: [t-plain, t-second, t-parent, t-service-a, t-service-b, t-service-c]
  tasks:
    - name: Install the packages
      ansible.builtin.apt:
        name: "{{ item }}"
        update_cache: true
      loop: "{{ packages }}"
    - name: Hold the packages
      ansible.builtin.dpkg_selections:
        name: "{{ item }}"
        selection: hold
      loop: "{{ packages }}"
    - name: Make the folder for an override
      ansible.builtin.file:
        path: /etc/systemd/system/t-service-a.service.d
        state: directory
        mode: 0o755
    - name: Write the override
      ansible.builtin.copy:
        dest: /etc/systemd/system/t-service-a.service.d/limits.conf
        mode: 0o644
        content: |
          [Service]
          LimitNOFILE=4096
      notify: Reload systemd
  handlers:
    - name: Reload systemd
      ansible.builtin.systemd:
        daemon_reload: true
  post_tasks:
    - name: Start the services
      ansible.builtin.service:
        name: t-service-{{ item }}
        state: started
        enabled: true
      loop: [a, b, c]
    - name: Say so
      ansible.builtin.debug:
        msg: all is in place
