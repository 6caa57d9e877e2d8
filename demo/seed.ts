// The first step of docker-compose.yml.
import { loadSeeds, openShop } from './shop.ts';

const shop = openShop(process.env.DATABASE_URL!);
await loadSeeds(shop).finally(() => shop.destroy());
