import { createScheduler, defineTask } from 'tickrow';
import runSchedule from './run-schedule.cjs';

runSchedule({ createScheduler, defineTask }).then(console.log);
