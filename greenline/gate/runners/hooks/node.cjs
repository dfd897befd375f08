// Node loads this into every process. It hooks the process if that is a test runner, or drives a browser.
'use strict';
if (globalThis.Deno || globalThis.Bun) return; // they read NODE_OPTIONS too, and have hooks of their own
const { existsSync, readFileSync } = require('fs');
const { env, execArgv } = process;

const mode = env.GREENLINE_REPORT;
const script = process.argv[1] ?? '';
const tool = /node_modules\/(?:\.bin\/|(?:jest|jest-cli|mocha)\/bin\/|vitest\/)_?(jest|vitest|mocha)(?:\.[cm]?js)?$/.exec(script)?.[1]
  ?? /node_modules\/(mocha)\/lib\/cli(?:\/cli\.c?js)?$/.exec(script)?.[1]
  ?? (process.argv[2] === 'test' ? /node_modules\/(?:\.bin\/|@)?(playwright)(?:\/test)?(?:\/cli\.js)?$/.exec(script)?.[1] : null)
  ?? (process.argv[2] === 'run' ? /node_modules\/(?:\.bin|cypress\/bin)\/(cypress)$/.exec(script)?.[1] : null);
const onlyAsks = process.argv.some((word) => /^(--version|--help|-h|--list|--listTests|--showConfig|--clearCache|list)$/.test(word));

function usesNodeTest() {
  try {
    return !script.includes('node_modules') && /(from|require\(|import\()\s*['"]node:test['"]/.test(readFileSync(script, 'utf8'));
  } catch {
    return false;
  }
}

/** A runner that a test starts is that test's business, so the processes under this one stay silent. */
function take(runner, hook) {
  if (!env.NODE_TEST_CONTEXT) require('./run.cjs').exitIfLeftOut(runner);
  delete env.GREENLINE_REPORT;
  if (!env.NODE_TEST_CONTEXT) require('./run.cjs').goOnAfterFailure();
  require(hook).start(mode);
}

if (existsSync(`${__dirname}/../camera`)) require('./camera.cjs');

if (!require('worker_threads').isMainThread) {
  // The thread that started this one reports.
} else if (!mode) {
  if (env.GREENLINE_JEST && /jest-worker/.test(script)) require('./jest.cjs').watchFiles();
} else if (tool) {
  if (!onlyAsks) take(tool, `./${tool}.cjs`);
} else if (execArgv.includes('--test') && !execArgv.some((word) => word.endsWith('isolation=none'))) {
  require('./run.cjs').exitIfLeftOut('node');
  require('./run.cjs').goOnAfterFailure(() => true); // each file reports from its own process
} else if (env.NODE_TEST_CONTEXT || execArgv.includes('--test') || usesNodeTest()) {
  take('node', './node_test.cjs');
}
