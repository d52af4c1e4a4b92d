# A use of each lookup, filter and test of ansible-core. test_sameness.py makes playbooks of these.
# A lookup's value is its terms. Each is used by `query`, under both its names, and as a `with_` loop.
lookup:
  config: [DEFAULT_FORKS]
  csvfile: ["b file=table.csv delimiter=,"]
  dict: {a: 1}
  env: [GREETING]
  file: [table.csv]
  fileglob: ["*.csv"]
  first_found: [absent, files/table.csv]
  indexed_items: [a, b]
  ini: ["key section=part file=settings.ini"]
  inventory_hostnames: [all]
  items: [[a], b]
  lines: ["echo a; echo b"]
  list: [a, b]
  nested: [[a, b], [1]]
  password: ["/dev/null seed=fixed"]
  pipe: [echo a]
  random_choice: [only]
  sequence: ["start=1 end=2"]
  subelements: [[{parts: [a]}], parts]
  template: [page.j2]
  together: [[a, b], [1, 2]]
  unvault: [vars/vaulted.yml]
  url: ["{{ url }}"]
  varnames: [^numbers$]
  vars: [numbers]

# In these, @ stands for the plugin's name.
filter:
  b64decode: "'YQ==' | @"
  b64encode: word | @
  basename: path | @
  bool: "'yes' | @"
  checksum: word | @
  combinations: numbers | @(2) | list
  combine: "pair | @({'b': 2})"
  comment: word | @
  commonpath: "[path, '/a/c'] | @"
  d: absent | @(1)
  default: absent | @(1)
  dict2items: pair | @
  difference: numbers | @([1]) | sort
  dirname: path | @
  expanduser: "'~' | @"
  expandvars: "'$GREETING' | @"
  extract: "'a' | @(pair)"
  fileglob: (playbook_dir ~ '/files/*.csv') | @
  flatten: "[numbers, [4]] | @"
  from_json: "'[1]' | @"
  from_yaml: "'a: 1' | @"
  from_yaml_all: "'a: 1' | @ | list"
  groupby: "[pair] | @('a') | map('first') | list"
  hash: word | @('sha256')
  human_readable: 2048 | @
  human_to_bytes: "'2K' | @"
  intersect: numbers | @([1])
  items2dict: "[{'key': 'a', 'value': 1}] | @"
  log: 8 | @(2)
  mandatory: word | @
  map: numbers | @('string') | list
  md5: word | @
  normpath: "'/a/../b' | @"
  path_join: "['a', word] | @"
  permutations: numbers | @(2) | list
  pow: 2 | @(3)
  product: numbers | @([0]) | list
  quote: "'a b' | @"
  random: 1000 | @(seed=word)
  realpath: path | @
  regex_escape: path | @
  regex_findall: word | @('[wd]')
  regex_replace: word | @('o', 'a')
  regex_search: word | @('o.')
  reject: numbers | @('odd') | list
  rejectattr: "[pair] | @('a') | list"
  rekey_on_member: "[{'id': word}] | @('id')"
  relpath: path | @('/a')
  root: 9 | @
  select: numbers | @('odd') | list
  selectattr: "[pair] | @('a') | list"
  sha1: word | @
  shuffle: numbers | @(seed=word)
  split: path | @('/')
  splitext: path | @
  strftime: "'%Y' | @(86400)"
  subelements: "[{'parts': numbers}] | @('parts')"
  symmetric_difference: numbers | @([1, 4]) | sort
  ternary: true | @(1, 2)
  to_datetime: ('2024-01-02' | @('%Y-%m-%d')).year
  to_json: pair | @
  to_nice_json: pair | @
  to_nice_yaml: pair | @
  to_uuid: word | @ | replace('-', '')
  to_yaml: pair | @
  type_debug: numbers | @
  union: numbers | @([4]) | sort
  unique: (numbers + numbers) | @
  unvault: word | vault('key') | @('key')
  urldecode: "'a%20b' | @"
  urlsplit: "'https://a.example/b' | @"
  vault: word | @('key', salt='salt')
  win_basename: path | @
  win_dirname: path | @
  win_splitdrive: "'c:/a' | @"
  zip: numbers | @([0]) | list
  zip_longest: numbers | @([0]) | list
  password_hash: word | @('sha512', 'salt', rounds=1000)

test:
  abs: path is @
  all: numbers is @
  any: numbers is @
  change: result is @
  changed: result is @
  contains: numbers is @(1)
  defined: absent is @
  directory: playbook_dir is @
  exists: path is @
  failed: result is @
  failure: result is @
  falsy: word is @
  file: playbook_dir is @
  finished: result is @
  is_abs: word is @
  is_dir: path is @
  is_file: path is @
  is_link: path is @
  is_mount: path is @
  is_same_file: playbook_dir is @('/')
  isnan: 1 is @
  issubset: numbers is @([1])
  issuperset: numbers is @([1])
  link: playbook_dir is @
  link_exists: playbook_dir is @
  match: word is @('w')
  mount: "'/' is @"
  nan: ('nan' | float) is @
  reachable: result is @
  regex: word is @('d$')
  same_file: playbook_dir is @(playbook_dir)
  search: word is @('x')
  skip: result is @
  skipped: result is @
  started: result is @
  subset: "[1] is @(numbers)"
  succeeded: result is @
  success: result is @
  successful: result is @
  superset: "[1] is @(numbers)"
  timedout: result is @
  truthy: word is @
  undefined: absent is @
  unreachable: result is @
  uri: "'urn:a:b' is @"
  url: "'https://a.example' is @"
  urn: word is @
  vault_encrypted: word is @
  vaulted_file: (playbook_dir ~ '/vars/vaulted.yml') is @
  version: "'1.2' is @('1.10', '<')"
  version_compare: "'1.2' is @('1.10', '>')"
