import type { Command } from 'commander';
import type { JobChanges, Preconditions, StepQuery } from '../admin/index.ts';
import { describeJob } from '../admin/look-up.ts';
import type { JobOptions } from '../model/enqueue-options.ts';
import { STATUSES } from '../model/status.ts';
import type { NotifyOptions } from '../workflows/notify.ts';
import { each, integer, once, readPayload, withUnit } from './arguments.ts';
import { say } from './exit.ts';
import { changeJobs, type ChangeFlags } from './jobs-change.ts';
import { jobPage, jobTable, stepPage, stepTable } from './jobs-view.ts';
import { withScheduler } from './open.ts';
import { print } from './output.ts';
import { addList, addPageOptions, printPage } from './pages.ts';
import { oneLine } from './table.ts';

const CHANGES = {
  retry: 'run jobs again. A filter without --status takes failed jobs',
  cancel: 'cancel unfinished jobs, and ask running ones to stop',
  remove: 'delete jobs with their history. A filter without --status takes finished jobs',
};

const addFilter = (command: Command) =>
  command
    .option('--status <statuses>', `one or more of ${STATUSES.join(', ')}`, each)
    .option('--task <name>', 'of this task', once)
    .option('--schedule <name>', 'made by this schedule', once)
    .option('--key <key>', 'with this uniqueKey', once)
    .option('--concurrency-key <key>', 'with this concurrencyKey', once)
    .option('--group <name>', 'of this group', once)
    .option('--suspended', 'that wait at one of their steps')
    .option('--dependency-of <id>', 'that this job depends on', once)
    .option('--child-of <id>', 'that this job’s steps enqueued', once)
    .option('--step <name>', 'with --child-of: only those of this step', once)
    .option('--error <text>', 'whose error contains this text', once)
    .option('--from <time>', 'due or changed at or after this, such as 2030-01-01T09:00Z', once)
    .option('--to <time>', 'due or changed before this', once);

function addReads(jobs: Command): void {
  const list = addPageOptions(addFilter(addList(jobs, 'find jobs')));
  list.action(
    withScheduler((scheduler) => printPage(list, (query) => scheduler.jobs.list(query), jobTable, 'No jobs')),
  );

  const get = jobs.command('get <id>').description('show a job with its payload, result, attempts, steps and logs');
  get.action(withScheduler(async (scheduler, id: string) => print(get, await describeJob(scheduler, id), jobPage)));

  const steps = addPageOptions(jobs.command('steps <id>').description('list a job’s steps'))
    .option('--status <status>', 'retrying, waiting, done or failed', once)
    .option('--search <text>', 'whose name contains this text', once)
    .option('--name <step>', 'show this step, with its whole value and error', once);
  steps.action(
    withScheduler((scheduler, id: string, { name }: StepQuery) =>
      printPage(
        steps,
        (query) => scheduler.jobs.steps(id, query),
        (items) => (name && items[0] ? stepPage(items[0]) : stepTable(items)),
        'No steps',
      ),
    ),
  );

  const explain = jobs.command('explain <id>').description('say why a job has not run');
  explain.action(
    withScheduler(async (scheduler, id: string) =>
      print(explain, await scheduler.jobs.explain(id), ({ code, message }) => `${code}: ${oneLine(message)}`),
    ),
  );
}

const addPayloadAndTime = (command: Command) =>
  command
    .argument('[payload]', 'JSON, or - to read it from stdin')
    .option('--delay <duration>', 'run this long from now, such as 10m', withUnit)
    .option('--run-at <time>', 'run at this time, such as 2030-01-01T09:00Z')
    .option('--priority <number>', 'from -1000 to 1000; higher runs first', integer);

const addPreconditions = (command: Command) =>
  command
    .option('--if-status <statuses>', 'change a job only while it has this status', each)
    .option('--if-unchanged-since <time>', 'change a job only if it got its status by this time', once);

function addUpdate(jobs: Command): void {
  const update = jobs.command('update <id>').description('change a job that is not running or done');
  type Flags = JobChanges & Preconditions;
  addPreconditions(addPayloadAndTime(update)).action(
    withScheduler(async (scheduler, id: string, payload: string | undefined, flags: Flags) => {
      const { ifStatus, ifUnchangedSince, ...changes } = flags;
      await scheduler.jobs.update(
        id,
        { ...changes, payload: await readPayload(payload) },
        { ifStatus, ifUnchangedSince },
      );
      print(update, { id, updated: true }, () => `Updated job ${id}`);
    }),
  );
}

function addEnqueue(jobs: Command): void {
  const enqueue = addPayloadAndTime(jobs.command('enqueue <task>').description('add a job, and print its id'))
    .option('--unique-key <key>', 'add nothing while an unfinished job of the task has this key')
    .option('--on-duplicate <what>', 'keep that job, or replace its payload and time')
    .option('--max-delay <duration>', 'how long replacing may put it off', withUnit)
    .option('--concurrency-key <key>', 'run jobs with this key one after another')
    .option('--on-dependency-failure <what>', 'wait, run or fail')
    .option('--group <name>', 'take turns with the task’s other groups')
    .option('--depends-on <id>', 'run when this job is done; repeatable', each);
  enqueue.action(
    withScheduler(async (scheduler, task: string, payload: string | undefined, options: JobOptions) => {
      const job = await scheduler.enqueue(task, await readPayload(payload), options);
      print(enqueue, job, ({ id }) => id);
      const fate = options.onDuplicate?.toLowerCase() === 'replace' ? ', and has the new payload' : '';
      if (!job.created) say(`Nothing was added: job ${job.id} has this key${fate}`);
    }),
  );
}

function addEndSleep(jobs: Command): void {
  const command = jobs.command('end-sleep <id> <step>').description('end a job’s sleep now');
  command.action(
    withScheduler(async (scheduler, id: string, step: string) => {
      await scheduler.jobs.endSleep(id, step);
      print(command, { id, step, ended: true }, () => `Job ${id}: ended the sleep ${step}`);
    }),
  );
}

export function defineNotify(command: Command): void {
  command
    .argument('<name>')
    .argument('[data]', 'JSON, or - to read it from stdin')
    .option(
      '--keep <duration>',
      'how long to keep it for jobs that wait for it later, or forever (default: 30d)',
      withUnit,
    )
    .action(
      withScheduler(async (scheduler, name: string, data: string | undefined, options: NotifyOptions) => {
        const sent = await scheduler.notify(name, await readPayload(data, 'The data'), options);
        print(command, sent, ({ created }) => `${name}: ${created ? 'sent' : 'sent before, so this one was ignored'}`);
      }),
    );
}

export function defineJobs(jobs: Command): void {
  addReads(jobs);
  addEnqueue(jobs);
  addUpdate(jobs);
  addEndSleep(jobs);
  for (const verb of ['retry', 'cancel', 'remove'] as const) {
    const command = addPreconditions(addFilter(jobs.command(verb).description(CHANGES[verb])))
      .argument('[ids...]', 'the jobs, in place of a filter')
      .option('--all', 'without a filter')
      .option('--except <ids>', 'leave these jobs out of the filter; repeatable', each)
      .option('--dry-run', 'count the jobs that would change, and change nothing');
    if (verb === 'retry') {
      command.option('--from-step <name>', 'forget this step and later ones, and run them again', once);
    }
    command.action(
      withScheduler((scheduler, ids: string[], flags: ChangeFlags) => changeJobs(command, scheduler, verb, ids, flags)),
    );
  }
}
