- name: Files and edits
  hosts: all
  become: true
  vars:
    top: /opt/site
    limits: [memlock, nofile, nproc, stack]
    parameters: {btl: ^openib, pml: ucx, btl_tcp_if_include: eth0}
  tasks:
    - name: Make the folders
      ansible.builtin.file:
        path: "{{ top }}/{{ item }}"
        state: directory
        mode: 0o755
      loop: [bin, etc, units]
    - name: Write the units
      ansible.builtin.copy:
        dest: "{{ top }}/units/{{ item }}.service"
        owner: root
        group: root
        mode: 0o644
        content: |
          [Service]
          ExecStart={{ top }}/bin/start {{ item }}
      loop: [cache, exporter, mounts, scratch]
    - name: Write the script
      ansible.builtin.copy:
        dest: "{{ top }}/bin/start"
        mode: "0755"
        content: |
          #!/bin/sh
          exec "$1" --kernel {{ ansible_kernel }}
    - name: Link the script
      ansible.builtin.file:
        src: "{{ top }}/bin/start"
        dest: "{{ top }}/start"
        state: link
    - name: Raise the limits
      ansible.builtin.lineinfile:
        path: "{{ top }}/etc/limits.conf"
        regexp: '^\* - {{ item }} '
        line: "* - {{ item }} unlimited"
        create: true
      loop: "{{ limits }}"
    - name: Set the parameters
      ansible.builtin.lineinfile:
        path: "{{ top }}/etc/mpi.conf"
        regexp: "^{{ item.key }} ="
        line: "{{ item.key }} = {{ item.value }}"
        create: true
      loop: "{{ parameters | dict2items }}"
    - name: Add the receivers
      ansible.builtin.blockinfile:
        path: "{{ top }}/etc/agent.yaml"
        create: true
        block: |
          receivers:
            gpu: {interval: 30s}
    - name: Turn a default off
      ansible.builtin.replace:
        path: "{{ top }}/etc/defaults"
        regexp: '^(\w+)=on$'
        replace: '\1=off'
    - name: Say so
      ansible.builtin.debug:
        msg: all is in place
