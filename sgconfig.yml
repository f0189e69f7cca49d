# ast-grep enforces the rules of style that clang-format cannot. C is parsed as C++, so that each rule stands once.
ruleDirs: [tests/style]
languageGlobs:
  cpp: ["*.c", "*.h", "*.cu", "*.cuh"]
