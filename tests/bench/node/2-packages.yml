- name: Packages
  hosts: all
  become: true
  vars:
    held: [t-plain, t-extra]
  tasks:
    - name: Install the tools for disks and networks
      ansible.builtin.apt:
        name: [xfsprogs, iptables, netbase]
        update_cache: true
    - name: Install the container runtime
      ansible.builtin.apt:
        name: [runc, tini]
    - name: Install the vendors' packages
      ansible.builtin.apt:
        name: "{{ held }}"
    - name: Hold the vendors' packages
      ansible.builtin.dpkg_selections:
        name: "{{ item }}"
        selection: hold
      loop: "{{ held }}"
