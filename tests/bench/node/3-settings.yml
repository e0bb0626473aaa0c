- name: Settings
  hosts: all
  become: true
  tasks:
    - name: Make the folders
      ansible.builtin.file:
        path: "{{ item }}"
        state: directory
        mode: "0755"
      loop: [/etc/site, /etc/systemd/system/t-service-a.service.d]
    - name: Lift the limit on locked memory
      ansible.builtin.copy:
        dest: /etc/site/limits.conf
        mode: "0644"
        content: |
          * - memlock unlimited
    - name: Write the settings of the network library
      ansible.builtin.copy:
        dest: /etc/site/network.conf
        mode: "0644"
        content: |
          channels=16
    - name: Name the shared software
      ansible.builtin.lineinfile:
        path: /etc/environment
        line: SITE_SOFTWARE=/opt/software
    - name: Configure the monitor
      block:
        - name: Write the monitor's override
          ansible.builtin.copy:
            dest: /etc/systemd/system/t-service-a.service.d/limits.conf
            mode: "0644"
            content: |
              [Service]
              LimitNOFILE=4096
          notify: Reload systemd
  handlers:
    - name: Reload systemd
      ansible.builtin.systemd:
        daemon_reload: true
