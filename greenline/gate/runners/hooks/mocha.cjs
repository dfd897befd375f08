// Reports a run of Mocha from its runner's events, whichever reporter the command asks for.
'use strict';
const childProcess = require('child_process');
const { EventEmitter } = require('events');
const { STOP_EARLY, begin, scopeOf, took, watchAssert } = require('./run.cjs');

const MAIN = /node_modules\/mocha\/lib\/cli(\/cli\.c?js)?$/;
const OUTCOMES = { pass: 'passed', fail: 'failed', pending: 'skipped' };

/** Given options for Node, Mocha starts again in a child process. That one then reports in its place. */
function handOverToChild(send, mode) {
  const spawn = childProcess.spawn;
  childProcess.spawn = function (program, words, options) {
    const byMocha = /node_modules\/mocha\/bin\//.test(new Error().stack.split('\n')[2]); // no test may withdraw the run
    if (!byMocha || !words.some((word) => MAIN.test(word))) return spawn.apply(this, arguments);
    send('withdrawn');
    return spawn.call(this, program, words, { ...options, env: { ...process.env, GREENLINE_REPORT: mode } });
  };
  require('module').syncBuiltinESMExports();
}

/** Under `--bail`, the tests behind a red one would seem to be gone. */
function goOnBehindFailures(suite) {
  suite.bail?.(false);
  suite.suites?.forEach(goOnBehindFailures);
}

exports.start = (mode) => {
  const send = begin();
  if (!MAIN.test(process.argv[1])) handOverToChild(send, mode);
  const replaced = watchAssert();
  const emit = EventEmitter.prototype.emit;
  let runner;
  EventEmitter.prototype.emit = function (event, ...values) {
    if (event === 'start' && /Runner$/.test(this.constructor.name)) runner ??= this;
    if (this === runner && event === 'start' && !STOP_EARLY) goOnBehindFailures(runner.suite);
    if (this === runner && Object.hasOwn(OUTCOMES, event)) {
      const [test] = values;
      const scope = test.file ? scopeOf(test.file) : '';
      if (test.duration) send('took', took(test.duration, scope));
      if (test.type === 'test') send(OUTCOMES[event], scope + test.titlePath().join(' > '));
      else send('broken', scope);
    } else if (this === runner && event === 'end') {
      replaced().forEach((each) => send('doubt', each));
      send('end');
    }
    return emit.call(this, event, ...values);
  };
};
