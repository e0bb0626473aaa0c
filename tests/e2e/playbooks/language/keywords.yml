- name: The first play
  hosts: all
  become: yes
  gather_facts: false
  vars:
    level: play
    from_args: play
    overridden: play
    packages: [a, b]
    seen: []
  environment:
    FROM_PLAY: "{{ level }}"
    REPLACED: play
  handlers:
    - name: first
      shell: echo first >>/t/order
      notify: third
    - name: second
      shell: echo second >>/t/order
      listen: topic
    - name: third
      shell: echo third {{ item }} >>/t/order
      loop: [1, 2]
    - shell: echo unnamed >>/t/order
      listen: [topic]
    - name: never
      fail:
    - name: skipped
      fail:
      when: false
  post_tasks:
    - name: Post
      debug: msg=post
      changed_when: true
      notify: second
  pre_tasks:
    - name: Pre, on the first run only
      command: touch /t/pre creates=/t/pre
      notify: [second, first, skipped]
  tasks:
    - set_fact:
        overridden: fact
        from_args: fact
        cacheable: true
    - set_fact:
        seen: "{{ seen + [item] }}"
      with_items: [x, "{{ packages }}"]
      when: item != 'a'
    - set_fact: short=5 other="two words"
    - name: Outer
      vars: {level: outer, overridden: block}
      environment: {REPLACED: block, NUMBER: 5, FLAG: true}
      when: packages | length == 2
      tags: [setup]
      block:
        - block:
            - shell: >
                echo {{ level }} {{ overridden }} {{ from_args }} {{ from_json.a }} {{ from_file }}
                {{ seen | join }} {{ short is string }} {{ other }}
                $FROM_PLAY $REPLACED $NUMBER $FLAG $FROM_RUNNER >>/t/order
              vars: {level: task}
              notify: topic
            - command: "false"
              notify: never
          ignore_errors: yes
        - fail:
          when: [true, "'a\\tb' | length == 4"]
    - name: Every item is tried
      shell: echo {{ at }} {{ entry.name }} >>/t/order; exit {{ entry.status }}
      loop: [{name: one, status: 1}, {name: two, status: 0}]
      loop_control: {loop_var: entry, index_var: at, label: x}
      ignore_errors: true
      notify: never
    - command: "true"
      changed_when: false
      notify: never
    - meta: flush_handlers
    - debug: {msg: "{{ item }}"}
      loop: "{{ missing }}"
      when: missing is defined
    - debug: {msg: "{{ item }}"}
      loop: []
    - debug: {var: packages}
    - debug: {var: missing}
    - debug: {msg: shown, verbosity: 1}
    - debug: {msg: hidden, verbosity: 2}
    - assert:
        that: [level == 'play', "{{ packages is contains 'a' }}"]
        success_msg: fine
        quiet: true
    - assert: {that: level == 'other', fail_msg: it is not}
      ignore_errors: true
    - ansible.builtin.assert: that="1 < 2" msg=unused
    - fail: msg="not this time"
      ignore_errors: true
    - copy:
        content: "{{ packages | join(' ') }}"
        dest: /t/copied
        mode: "{{ file_mode | default(omit) }}"
      notify: topic
- hosts: 127.0.0.1
  connection: local
  gather_facts: no
  handlers:
    - name: first
      shell: echo first of the second play >>/t/order
  tasks:
    - shell: echo {{ overridden }} {{ level | default('gone') }} >>/t/order
      notify: first
    - copy:
        dest: /t/no-line-end
        content: |
          the file ends here