// Reports a run of Playwright Test as one more reporter.
'use strict';
const { begin, scopeOf, took } = require('./run.cjs');

let send; // only in the process that the gate listens to

function outcomeOf(test) {
  if (test.outcome() === 'unexpected') return 'failed';
  return test.outcome() !== 'skipped' && test.expectedStatus === 'passed' ? 'passed' : 'skipped';
}

module.exports = class Reporter {
  errors = [];

  static start() {
    send = begin();
    process.env.PW_TEST_REPORTER = __filename;
  }

  printsToStdio() {
    return false;
  }

  onBegin(config, suite) {
    this.suite = suite;
  }

  onError(error) {
    this.errors.push(error);
  }

  onEnd(result) {
    if (!send) return;
    const tests = this.suite?.allTests() ?? [];
    for (const test of tests) {
      const [, project, , ...titles] = test.titlePath();
      let file = test.parent;
      while (file.parent?.location) file = file.parent; // a helper may declare the test, but the spec holds it
      const scope = scopeOf((file.location ?? test.location).file);
      send(outcomeOf(test), scope + [...(project ? [`[${project}]`] : []), ...titles].join(' > '));
      send('took', took(test.results.reduce((sum, each) => sum + each.duration, 0), scope));
    }
    const faults = this.errors.filter((error) => !/^(Error: )?No tests found/.test(error.message ?? ''));
    if (!tests.length) send(faults.length ? 'broken' : 'missing'); // one spec that does not load stops them all
    if (result.status !== 'interrupted' && result.status !== 'timedout') send('end');
  }
};
