text: Hello, World
path: /opt/tools/solver-2.1.tar.gz
number: 42
words: [pear, Apple, fig, apple, fig]
numbers: [3, 1, 2]
nested: [[1, 2], [3, [4]], 5, null]
lines: "one\ntwo\n\nthree"
empty: []
nothing: null
users:
  - {name: ada, uid: 1001, admin: true}
  - {name: bob, uid: 1002, admin: false, shell: /bin/sh}
settings: {zeta: 1, alpha: {x: 1, y: [a, b]}, name: "café \"quoted\""}
derived: "{{ path | basename }} of {{ text }}"
derived_list: "{{ numbers + [number] }}"
derived_number: "{{ number + 1 }}"
line_ends: "{{ text }}\n\n"
defaults: &defaults {b: 1, c: 2}
merged: {<<: *defaults, a: 3}
scalars: [yes, No, ON, off, y, n, TRUE, tRUE, ~, Null, 0644, 0o644, 0x1F, 0b101, 1_000, -017, 089, +5,
  1.10, 1., .5, 1e3, 1.5e+3, 1.2.3, '0644', "yes", !!str 12, 0, 00]
base_sixty: 1:30
folded: >
  one
  two

  three
stripped: |-
  kept
    indented
