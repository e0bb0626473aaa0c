- name: Services
  hosts: all
  become: true
  tasks:
    - name: Install the services
      ansible.builtin.apt:
        name: [t-service-a, t-service-b]
    - name: Start the services
      ansible.builtin.service:
        name: "{{ item }}"
        state: started
        enabled: true
      loop: [t-service-a, t-service-b]
