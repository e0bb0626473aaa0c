- name: Package repositories
  hosts: all
  become: true
  vars:
    mirror: http://127.0.0.2:8000/packages/tasks
    repositories: [main, extra]
  tasks:
    - name: Fetch each repository's key
      ansible.builtin.get_url:
        url: "{{ mirror }}/{{ item }}.asc"
        dest: /etc/apt/trusted.gpg.d/site-{{ item }}.asc
        mode: "0644"
      loop: "{{ repositories }}"
    - name: List the repositories
      ansible.builtin.apt_repository:
        repo: deb {{ mirror }}/apt/{{ item }} ./
        filename: site-{{ item }}
      loop: "{{ repositories }}"
