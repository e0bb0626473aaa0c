- name: Packages
  hosts: all
  become: true
  vars:
    held: [t-plain, t-extra]
  tasks:
    - name: Install MPI, NFS and Docker
      ansible.builtin.apt:
        name: [openmpi-bin, libopenmpi-dev, nfs-common, docker.io]
        update_cache: true
    - name: Install the vendors' packages
      ansible.builtin.apt:
        name: "{{ held }}"
    - name: Hold the vendors' packages
      ansible.builtin.dpkg_selections:
        name: "{{ item }}"
        selection: hold
      loop: "{{ held }}"
