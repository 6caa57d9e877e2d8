# Mocha tries require() first where Node allows it for ES modules, and then reports the wrong error for a broken file.
node-option: [import=tsx, no-experimental-require-module]
require: ./test/support/hooks.ts
extension: [test.ts]
recursive: true
parallel: true
# More than the cores of a small machine, since many tests mostly wait.
jobs: 6
timeout: 180s
slow: 5s
