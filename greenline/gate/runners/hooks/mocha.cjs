// Reports a run of Mocha from its runner's events, whichever reporter the command asks for.
'use strict';
const { EventEmitter } = require('events');
const { begin, scopeOf, watchAssert } = require('./run.cjs');

const OUTCOMES = { pass: 'passed', fail: 'failed', pending: 'skipped' };

exports.start = () => {
  const send = begin();
  const replaced = watchAssert();
  const emit = EventEmitter.prototype.emit;
  let runner;
  EventEmitter.prototype.emit = function (event, ...values) {
    if (event === 'start' && /Runner$/.test(this.constructor.name)) runner ??= this;
    if (this === runner && Object.hasOwn(OUTCOMES, event)) {
      const [test] = values;
      const scope = test.file ? scopeOf(test.file) : '';
      if (test.type === 'test') send(OUTCOMES[event], scope + test.titlePath().join(' > '));
      else send('broken', scope);
    } else if (this === runner && event === 'end') {
      replaced().forEach((each) => send('doubt', each));
      send('end');
    }
    return emit.call(this, event, ...values);
  };
};
