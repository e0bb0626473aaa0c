- hosts: all
  gather_facts: false
  ignore_errors: true
  environment: {WORD: two words}
  tasks:
    - command: /t/show 'a  b' "c \" \d" e\ f '' $WORD ${WORD}x $UNSET ~/x ~daemon ~none a=b > * \#
    - ansible.builtin.command:
        argv: [/t/show, 5, "$WORD", "{{ 'a b' }}"]
    - command:
        cmd: ../show relative
        chdir: /t/folder
    - shell: pwd >>/t/log; ../show linked
      args: {chdir: /t/to-folder}
    - command: /t/show short chdir=/t/folder creates=made
    - command: touch made
      args: {chdir: /t/folder, creates: "ma[cd]?"}
    - command: rm /t/old-1 removes=/t/old-*
    - command: /t/show dangling creates=/t/dangling
    - command: /t/show hidden removes=/t/folder/*rc
    - command: /t/show home removes=~/../t/show creates=/t/$WORD
    - command: /t/show nowhere chdir=/t/missing creates=/t
    - command: /no/such/program
    - command: cat beside.txt
    - shell: |
        cat <<END >>/t/log
         one space
          two spaces
        joined \
          lines
        END
        echo "a \
          b" x=1 $0 >>/t/log
    - ansible.legacy.shell:
        cmd: |
          cat <<'END' >>/t/log
           kept \
          as it is creates=/t
          END
          [[ -n $BASH ]] && echo $0 >>/t/log
        executable: /bin/bash
    - shell: read line || echo no input >>/t/log; kill $$
    - shell: echo $(id -un) $(id -Gn) $HOME $WORD $PWD $(ulimit -n) >/t/open/user
      become: true
      become_user: daemon
      args: {chdir: /t/open, creates: user}
      become_method: sudo
      check_mode: no
    - shell: id -un >>/t/log
      become_user: daemon
