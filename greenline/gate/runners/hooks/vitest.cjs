// Reports a run of Vitest as one more reporter, and has a canary run after the tests of each file.
'use strict';
const { STOP_EARLY, begin, scopeOf, took } = require('./run.cjs');

const OUTCOMES = { pass: 'passed', fail: 'failed' };

exports.start = () => {
  const send = begin();
  const tell = (task, prefix) => {
    const id = prefix + task.name;
    if (!task.tasks) return send(OUTCOMES[task.result?.state] ?? 'skipped', id);
    if (task.result?.errors?.length) send('broken', `${id} > `);
    task.tasks.forEach((each) => tell(each, `${id} > `));
  };

  exports.Reporter = class {
    onInit(vitest) {
      this.vitest = vitest;
      if (!STOP_EARLY) vitest.config.bail = 0;
      for (const project of vitest.projects ?? []) {
        if (project.config.browser?.enabled) continue;
        project.config.setupFiles = [...project.config.setupFiles, `${__dirname}/vitest_canary.mjs`];
        // With a DOM, Vite serves only the folders on this list.
        (project.vite ?? project.server).config.server.fs.allow.push(__dirname);
      }
    }

    onTestRunEnd() {
      const files = this.vitest.state.getFiles();
      for (const file of files) {
        if (file.result?.errors?.length) send('broken', scopeOf(file.filepath));
        send('took', took((file.result?.duration ?? 0) + (file.collectDuration ?? 0), scopeOf(file.filepath)));
        file.tasks.forEach((task) => tell(task, scopeOf(file.filepath)));
      }
      if (!files.length) send('missing');
      send('end');
    }

    onFinished() {
      this.onTestRunEnd(); // its name before Vitest 3
    }
  };

  const usual = process.argv.some((word) => word.startsWith('--reporter')) ? [] : ['--reporter=default'];
  const end = process.argv.includes('--') ? process.argv.indexOf('--') : process.argv.length;
  process.argv.splice(end, 0, ...usual, `--reporter=${__dirname}/vitest_reporter.mjs`);
};
