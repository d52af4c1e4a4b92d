# A task whose name starts with "slow:" must take Ansible's normal path, and every other one the fast path.
- name: The task language
  hosts: localhost
  gather_facts: false
  vars_files: [vars/vaulted.yml, vars/mixed.yml]
  vars:
    numbers: [1, 2, 3]
    nested: {a: {b: [x, y]}, lazy: "{{ numbers | sum }}"}
    as_typed: !unsafe "{{ 6 * 7 }}"
  handlers:
    - {name: first, debug: {msg: "first {{ counter }}"}, changed_when: true, notify: second}
    - {name: second, debug: {msg: second}}
    - {name: listener, debug: {msg: heard}, listen: topic}
    - {name: included handler, include_tasks: tasks/included.yml, vars: {word: handler}}
  tasks:
    - set_fact: {counter: 0, copy_of: "{{ nested }}", text: "{{ as_typed }}", date: 2024-01-02, big: 9007199254740993}
    - debug: {msg: ["{{ copy_of }}", "{{ text }}", "{{ date }}", "{{ big }}", "{{ inline_vault }}", "{{ from_vault_file }}"]}
    - {set_fact: {counter: "{{ counter | int + item }}"}, loop: "{{ numbers }}", register: looped}
    - debug: {var: looped}
    - debug: {msg: "{{ ansible_loop.index }} {{ at }} {{ pair.key }}"}
      with_dict: {k: 1, l: 2}
      loop_control: {loop_var: pair, index_var: at, extended: true, label: "{{ pair.key }}"}
    - {debug: {msg: "{{ item }}"}, loop: "{{ numbers }}", when: item != 2}
    - {debug: {msg: "{{ item }}"}, loop: "{{ numbers }}", loop_control: {break_when: item == 2}}
    - {debug: {msg: never}, loop: []}
    - {debug: {msg: "{{ item }}"}, with_nested: [[a, b], [1]]}
    - {debug: {msg: "{{ item | default('no item') }} {{ at | default('no index') }}"}}
    - {debug: {msg: old-style conditional}, when: numbers | length}

    - name: A template's changes to a variable end with the task
      debug: {msg: "{% set _ = numbers.append(4) %}{% set _ = copy_of.a.update(c=1) %}{% set _ = vars.nested.a.b.append('z') %}done"}
    - debug: {msg: ["{{ numbers }}", "{{ copy_of }}", "{{ nested }}", "{{ hostvars.localhost.copy_of }}"]}
    - {set_fact: {scoped: "{{ own }}"}, vars: {own: task}}
    - debug: {msg: "{{ own | default('gone') }} {{ scoped }}"}
    - {set_fact: {kept: {a: 1}, cacheable: true}}
    - debug: {msg: "{{ ansible_facts.kept }}"}
    - debug: {msg: "{{ missing | default(omit) }}"}
    - debug: {msg: "{{ 'a\\\\b' }} {{ 'x1' | regex_replace('(\\d)', '<\\1>') }}"}
    - debug: {msg: "{{ lookup('template', 'page.j2') }}|{{ lookup('template', 'other-syntax.j2') }}"}
    - debug: {msg: "{{ lookup('template', 'page.j2', variable_start_string='[[', variable_end_string=']]') }}"}
    - debug: {msg: "{{ nested | community.general.json_query('a.b[0]') }} {{ nested | json_query('lazy') }}"}

    - {set_fact: {tries: "{{ tries | default(0) | int + 1 }}"}, register: tried, until: tried.attempts | default(0) == 2, retries: 3, delay: 0, ignore_errors: true}
    - {debug: {msg: never ready}, until: false, retries: 2, delay: 0, ignore_errors: true}

    - block:
        - fail: {msg: "inner {{ counter }}"}
        - debug: {msg: unreached}
      rescue:
        - debug: {msg: "{{ ansible_failed_task.action }}: {{ ansible_failed_result.msg }}"}
        - block: [{assert: {that: [counter | int == 0], fail_msg: nested}}]
          rescue: [{debug: {msg: rescued twice}}]
      always: [{debug: {msg: always}}]
    - {debug: {msg: "{{ missing }}"}, ignore_errors: true}
    - {debug: {msg: "{{ 1 | no_such_filter }}"}, ignore_errors: true}
    - {debug: {msg: "{{ 1 + }}"}, ignore_errors: true}
    - {debug: {msg: x}, loop: "{{ missing }}", ignore_errors: true}
    - {fail: {msg: "{{ item }}"}, loop: [1, 2], when: item == 2, ignore_errors: true}
    - {debug: {msg: x}, failed_when: true, ignore_errors: "{{ true }}"}

    - {debug: {msg: "{{ inline_vault }}"}, no_log: true}
    - {debug: {msg: "{{ item }}"}, loop: [s, t], no_log: "{{ item == 's' }}"}
    - {fail: {msg: "{{ inline_vault }}"}, no_log: true, ignore_errors: true, register: quiet}
    - debug: {var: quiet.msg}

    - {debug: {msg: notify}, changed_when: true, notify: [first, topic, included handler]}
    - meta: flush_handlers
    - {debug: {msg: again}, changed_when: true, notify: first}

    - {include_tasks: tasks/included.yml, loop: [p, q], loop_control: {loop_var: word}}
    - {include_tasks: {file: "tasks/{{ 'included' }}.yml", apply: {no_log: true}}, vars: {word: applied}}
    - {import_tasks: tasks/included.yml, vars: {word: imported}}
    - {include_tasks: tasks/included.yml, when: false}
    - {include_vars: {file: vars/vaulted.yml, name: loaded}}
    - {include_role: {name: base}, vars: {flavour: included}}
    - {import_role: {name: base}}
    - set_stats: {data: {total: "{{ counter }}"}}
    - pause: {prompt: x}
      when: false

    - {name: "slow: add a host", add_host: {name: other, groups: more, ansible_connection: local, colour: blue}}
    - {name: "slow: group", group_by: {key: made}}
    - {set_fact: {given: here}, delegate_to: localhost}
    - {name: "slow: delegate", set_fact: {given: there}, delegate_to: other, delegate_facts: true}
    - debug: {msg: "{{ given }} {{ hostvars.other.given }} {{ hostvars.other.colour }} {{ group_names }}"}
      run_once: true
    - {name: "slow: a templated action", action: "{{ 'debug' }}", args: {msg: chosen}}

- name: Two hosts at once
  hosts: localhost:more
  gather_facts: false
  tasks:
    - {name: "slow: both", debug: {msg: "{{ inventory_hostname }}"}, throttle: 1}

- name: One host at a time
  hosts: localhost:more
  serial: 1
  gather_facts: false
  tasks:
    - {set_fact: {mine: "{{ inventory_hostname }}"}}

- name: Another strategy
  hosts: localhost
  strategy: free
  gather_facts: false
  tasks:
    - {name: "slow: free", debug: {msg: "{{ mine }}"}}

- name: The end
  hosts: localhost
  gather_facts: false
  tasks:
    - block: [{include_tasks: tasks/missing.yml}]
      rescue: [{debug: {msg: no such file}}]
    - fail: {msg: the verdict}
    - debug: {msg: unreached}
