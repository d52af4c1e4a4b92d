- name: Modules and plugins
  hosts: localhost
  gather_subset: ["!all", "!min", platform]
  roles: [own]
  tasks:
    - debug: {msg: "{{ ansible_facts.system }}"}
    - shell: 'cat; pwd; echo "$GREETING é"; echo complaint >&2; exit 3'
      args: {stdin: fed}
      ignore_errors: true
    - {command: pwd, args: {chdir: /}}
    - {shell: "pwd; cat; umask"}
    - debug: {msg: "{{ lookup('pipe', 'cat && echo complaint >&2 && echo all streams are open') }}"}
    - {command: no-such-program, ignore_errors: true}
    - {command: echo never, check_mode: true}
    - {command: {argv: [echo], no_such_option: 1}, ignore_errors: true}
    - {template: {src: page.j2, dest: "{{ scratch }}/page", mode: "0600"}, vars: {numbers: [1]}, diff: true}
    - {slurp: {src: "{{ scratch }}/page"}}
    - {uri: {url: "{{ url }}", return_content: true, url_password: hidden-word}}

    - name: A file that changes is read again
      debug: {msg: "{{ lookup('pipe', 'echo \"v: ' ~ item ~ '\" > ' ~ scratch ~ '/v.yml') }}{{ lookup('file', scratch ~ '/v.yml') }}"}
      loop: [1, 2]
    - include_vars: "{{ scratch }}/v.yml"
    - debug: {msg: "{{ lookup('pipe', 'echo \"v: 3\" > ' ~ scratch ~ '/v.yml') }}"}
    - include_vars: "{{ scratch }}/v.yml"

    - environment: {GREETING: of the block, COUNT: 2}
      block:
        - shell: 'echo "$GREETING $COUNT $FLAG $LIST $OWN"'
          environment: {GREETING: "é '{{ item }}' $HOME", FLAG: true, LIST: [a, 1]}
          loop: [a, b]
        - {probe: {act: report}, environment: {PROBED: given}}
        - debug: {msg: "{{ lookup('env', 'GREETING', 'COUNT') }}"}
    - {shell: 'echo "$GREETING [$COUNT]"'}
    - {shell: "date -d @0 +%H; echo $LC_ALL é", environment: {TZ: EAST-3, LC_ALL: C}}
    - {name: "slow: a variable that Python reads as it starts", ping: , environment: {PYTHONUTF8: "1"}}
    - {name: "slow: timeout", debug: {msg: "{{ lookup('pipe', 'sleep 5') }}"}, timeout: 1, ignore_errors: true}
    - {name: "slow: async", command: echo later, async: 30, poll: 1}
    - {name: "slow: become", ping: , become: true, become_user: "{{ lookup('pipe', 'id -un') }}"}
    - name: "slow: interpreter"
      ping:
      vars: {ansible_python_interpreter: "{{ scratch }}/python"}
    - {name: "slow: unreachable", ping: , vars: {ansible_connection: nowhere}}
