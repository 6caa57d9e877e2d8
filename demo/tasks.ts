import { z } from 'zod';
import { defineTask } from '../src/index.ts';

export const sendInvoices = defineTask('send-invoices', { schema: z.object({ product: z.string() }) });
