// Reports a run of Jest as its results processor, and puts a canary after the tests of each file.
'use strict';
const Module = require('module');
const { STOP_EARLY, begin, doubt, matchersThatHold, scopeOf, took, watch, watchAssert } = require('./run.cjs');

const OUTCOMES = { passed: 'passed', failed: 'failed' };
let send;

module.exports = (results) => {
  for (const file of results.testResults) {
    const scope = scopeOf(file.testFilePath);
    send('took', took(file.perfStats?.end - file.perfStats?.start, scope));
    if (file.testExecError) send('broken', scope);
    for (const test of file.testResults) {
      send(OUTCOMES[test.status] ?? 'skipped', scope + [...test.ancestorTitles, test.title].join(' > '));
    }
  }
  if (!results.testResults.length) send('missing');
  if (!results.wasInterrupted) send('end');
  return results;
};

module.exports.start = () => {
  send = begin();
  process.env.GREENLINE_JEST = 'yes';
  // When Jest bails, it exits before it processes its results, and only its reporters hear of them.
  const asReporter = ['--reporters=default', `--reporters=${__dirname}/jest_reporter.cjs`, '--no-watchAll'];
  process.argv.splice(2, 0, ...(STOP_EARLY ? asReporter : [`--testResultsProcessor=${__filename}`, '--bail=0']));
  module.exports.watchFiles();
};

/** Wraps the function with which Jest runs one file, in its main process or in a worker. */
module.exports.watchFiles = () => {
  const load = Module._load;
  const replaced = watchAssert();
  Module._load = function (request, ...rest) {
    const loaded = load.call(this, request, ...rest);
    if (!/jest-circus[\\/](build[\\/])?runner(\.js)?$/.test(request)) return loaded;
    return async (globalConfig, config, environment, ...others) => {
      // Jest's scope for the file is gone when the file ends, so the canary runs at its last event.
      const handle = environment.handleTestEvent?.bind(environment);
      let expect, redefined;
      environment.handleTestEvent = (event, state) => {
        if (event.name === 'setup') {
          expect = environment.global.expect;
          redefined = watch({ globalThis: environment.global }, /^(test|it|describe)$/);
        }
        if (event.name === 'run_finish' && expect) {
          doubt([...replaced(), ...redefined(), ...[expect, environment.global.expect].flatMap(matchersThatHold)]);
        }
        return handle?.(event, state);
      };
      return (loaded.default ?? loaded)(globalConfig, config, environment, ...others);
    };
  };
};
