id: comma
language: cpp
severity: error
message: Give each statement its own line, without the comma operator.
rule:
  kind: comma_expression
---
id: hidden-assignment
language: cpp
severity: error
message: Make this assignment a statement of its own.
rule:
  kind: assignment_expression
  not:
    inside:
      any:
        - kind: expression_statement
        - kind: for_statement
        - kind: comma_expression # which has its own rule
---
id: joined-definitions
language: cpp
severity: error
message: Define one variable a line.
rule:
  kind: declaration
  has:
    kind: init_declarator
    any:
      - follows: { regex: "^,$" }
      - precedes: { regex: "^,$" }
---
id: loop-with-a-test
language: cpp
severity: error
message: A loop's header only counts. Put the other test in an `if`, around the loop or in it.
rule:
  kind: for_statement
  has:
    field: condition
    any:
      - pattern: $A && $B
      - pattern: $A || $B
---
id: nested-choice
language: cpp
severity: error
message: Write a choice among three with `if`, a `switch` or a table.
rule:
  kind: conditional_expression
  inside:
    kind: conditional_expression
    stopBy:
      not:
        kind: parenthesized_expression
---
id: default-case
language: cpp
severity: error
message: Name every case, so that a new one fails to compile until it is handled.
rule:
  kind: case_statement
  regex: "^default"
