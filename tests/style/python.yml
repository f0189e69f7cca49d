id: hidden-assignment-in-python
language: python
files: ["plugin/python/**", "tools/**"]
severity: error
message: Make this assignment a statement of its own.
rule:
  kind: named_expression
---
id: joined-assignments-in-python
language: python
files: ["plugin/python/**", "tools/**"]
severity: error
message: Assign one value a line.
rule:
  kind: assignment
  all:
    - has: { field: left, kind: pattern_list }
    - has: { field: right, any: [kind: expression_list, kind: tuple] }
---
id: nested-choice-in-python
language: python
files: ["plugin/python/**", "tools/**"]
severity: error
message: Write a choice among three with `if` or a table.
rule:
  kind: conditional_expression
  inside:
    kind: conditional_expression
    stopBy:
      not:
        kind: parenthesized_expression
