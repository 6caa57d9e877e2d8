import { z } from 'zod';
import { defineTask } from '../src/index.ts';

export const sendInvoices = defineTask('send-invoices', { schema: z.object({ product: z.string() }) });

const order = z.object({ order: z.int(), product: z.string(), cents: z.int(), email: z.string() });

export const chargeCard = defineTask('charge-card', { schema: order, maxAttempts: 3, backoff: '2s', timeout: '30s' });
export const sendReceipt = defineTask('send-receipt', { schema: order, rateLimit: { max: 20, per: '1s' } });
export const resizePhotos = defineTask<{ photos: number }>('resize-photos', { concurrency: 2 });
export const syncStock = defineTask<{ warehouse: string }>('sync-stock', { maxAttempts: 1 });
