// A lock is one key with an expiry, whose value ends in `@` and its owner. KEYS[1] is that key, and ARGV[1] that end.
// Tickrow's own format adds KEYS[2], the held keys by expiry, and KEYS[3], the last token.

const PRELUDE = `
local value = redis.call('GET', KEYS[1])
local mine = value and value:sub(-#ARGV[1]) == ARGV[1]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local function digits(number) return string.format('%.0f', number) end
local function endIn(ms)
  redis.call('PEXPIRE', KEYS[1], ms)
  if not KEYS[2] then return end
  redis.call('ZADD', KEYS[2], digits(now + ms), KEYS[1])
  redis.call('ZREMRANGEBYSCORE', KEYS[2], '-inf', digits(now))
end`;

/** A token is never below the clock, so it goes on rising after Redis has lost its data. ARGV[2] is the expiry. */
export const ACQUIRE = `${PRELUDE}
if value and not mine then return 0 end
local token = digits(math.max((redis.call('GET', KEYS[3]) or 0) + 1, time[1] * 1000000 + time[2]))
redis.call('SET', KEYS[3], token)
redis.call('SET', KEYS[1], token .. ':' .. digits(now) .. ARGV[1])
endIn(ARGV[2])
return token`;

/** ARGV[2] is the expiry, and ARGV[3] the start of the value. */
export const ACQUIRE_AS_SHEDLOCK = `${PRELUDE}
if value and not mine then return 0 end
redis.call('SET', KEYS[1], ARGV[3] .. ARGV[1], 'PX', ARGV[2])
return 1`;

export const EXTEND = `${PRELUDE}
if not mine then return 0 end
if redis.call('PTTL', KEYS[1]) < tonumber(ARGV[2]) then endIn(ARGV[2]) end
return 1`;

/** An expiry of 0 deletes the key. */
export const RELEASE = `${PRELUDE}
if not mine then return 0 end
endIn(ARGV[2])
return 1`;

/** Returns what identifies the present hold, whichever program wrote it, or '' if there is none. */
export const DIGEST = `${PRELUDE}
return value and redis.sha1hex(value) or ''`;

/** ARGV[2] is from DIGEST, so that a request that comes late or twice cannot free the next holder's lock. */
export const FORCE_RELEASE = `${PRELUDE}
if not value or redis.sha1hex(value) ~= ARGV[2] then return 0 end
endIn(0)
return 1`;

/** Returns the value and the time of expiry, or nothing. */
export const READ = `${PRELUDE}
if not value then return {} end
local left = redis.call('PTTL', KEYS[1])
return { value, left < 0 and '' or digits(now + left) }`;

// In these two, KEYS[1] is the start of every lock's key. It is passed as a key so that it gets the client's own prefix.

export const INDEXED_NAMES = `
local names = redis.call('ZRANGEBYSCORE', KEYS[2], redis.call('TIME')[1] .. '000', '+inf')
for index, key in ipairs(names) do names[index] = key:sub(#KEYS[1] + 1) end
return names`;

/** One step of a scan from the cursor ARGV[1]. Returns the next cursor and some names. */
export const SCANNED_NAMES = `
local step = redis.call('SCAN', ARGV[1], 'MATCH', KEYS[1]:gsub('%p', '\\\\%0') .. '*', 'COUNT', 2000)
for index, key in ipairs(step[2]) do step[2][index] = key:sub(#KEYS[1] + 1) end
return step`;
