// Reports one file of node:test, from the runner's own events, whichever reporters the command asks for.
'use strict';
const { Readable } = require('stream');
const { atExit, begin, scopeOf, took, watch, watchAssert } = require('./run.cjs');

exports.start = () => {
  const file = process.execArgv.includes('--test') ? '' : require('path').resolve(process.argv[1]);
  const scope = file && scopeOf(file);
  const send = begin(scope);
  const watches = [watchAssert(), watch({ 'node:test': require('node:test') })];
  const doubts = new Set();
  const look = () => watches.flatMap((changes) => changes()).forEach((each) => doubts.add(each));
  const names = [];
  let seen = false, failed = false, complete = false, drained = false;

  const hear = (event, test) => {
    seen = true;
    if (event === 'test:plan') complete ||= test.nesting === 0;
    if (event === 'test:start') names.splice(test.nesting, Infinity, test.name);
    if (event !== 'test:pass' && event !== 'test:fail') return;
    look();
    const excused = [test.skip, test.todo].some((mark) => mark !== undefined && mark !== false);
    const id = (scope || scopeOf(test.file)) + [...names.slice(0, test.nesting), test.name].join(' > ');
    failed ||= event === 'test:fail' && !excused;
    if (test.details?.type !== 'suite') send(excused ? 'skipped' : event === 'test:pass' ? 'passed' : 'failed', id);
    else if (event === 'test:fail' && test.details.error?.failureType !== 'subtestsFailed') send('broken', `${id} > `);
  };
  const emit = Readable.prototype.emit;
  Readable.prototype.emit = function (event, ...values) {
    if (this.constructor.name === 'TestsStream' && String(event).startsWith('test:')) hear(event, values[0]);
    return emit.call(this, event, ...values);
  };

  process.on('beforeExit', () => (drained = true));
  atExit((code) => {
    look();
    doubts.forEach((each) => send('doubt', each));
    // A script with no tests of the runner's kind is itself a test, if it ran to its end or chose to exit.
    const exiter = new Error().stack.split('\n').find((line) => line.includes(process.env.GREENLINE_ROOT));
    const whole = seen ? complete : drained || Boolean(exiter?.includes(file));
    if (!whole || (code && !failed)) return;
    if (!seen && /\bassert\b/.test(require('fs').readFileSync(file, 'utf8'))) send('passed', `${scope}(the script)`);
    if (scope) send('took', took(process.uptime() * 1000, scope));
    send('end');
  });
};
