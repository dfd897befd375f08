-- The operations of a log in Redis. Each runs whole, with nothing in between.
-- ARGV[1] names the operation, ARGV[2] holds its arguments in msgpack, and bodies follow.
local events, meta, keys, topics, work, blobs, ages, bell = unpack(KEYS)

local function now()
  local time = redis.call('TIME')
  return time[1] + time[2] / 1e6
end

local function last()
  return tonumber(redis.call('HGET', meta, 'end') or 0)
end

local function ring()
  redis.call('XADD', bell, 'MAXLEN', 1, '*', 'rung', 1)
end

-- The topic index is one sorted set, in which a topic's events stand side by side and in order.
local function indexed(topic, seq)
  return topic .. '\0' .. string.format('%016d', seq)
end

local function get(topic)
  local packed = redis.call('HGET', work, topic)
  return packed and cmsgpack.unpack(packed)
end

local function put(item)
  redis.call('HSET', work, item.topic, cmsgpack.pack(item))
end

local function held(lease)
  local item = get(lease[1])
  return item and item.consumer and item.number == lease[2] and item
end

-- A stream entry's fields are always in the order in which `append` writes them.
local function parsed(entry)
  local f = entry[2]
  return {seq = tonumber(entry[1]:match('%d+')), time = f[2], kind = f[4], batch = f[6], topic = f[8], key = f[10],
          body = f[12]}
end

local operations = {ring = ring}

function operations.append(given)
  local current, time, seq = not given.lease or held(given.lease), now(), last()
  for at, digest in ipairs(given.digests) do
    redis.call('HSETNX', blobs, digest, ARGV[2 + #given.rows + at])
    redis.call('ZADD', ages, time, digest)
  end
  for at, row in ipairs(given.rows) do
    if (current or not row.fenced) and redis.call('SADD', keys, row.key) == 1 then
      seq = seq + 1
      redis.call('XADD', events, string.format('%d-0', seq), 'time', time, 'kind', row.kind, 'batch', row.batch,
                 'topic', row.topic or '', 'key', row.key, 'body', ARGV[2 + at])
      if row.topic then
        redis.call('ZADD', topics, 0, indexed(row.topic, seq))
        local item = get(row.topic)
        if row.queue and not item then
          put({seq = seq, topic = row.topic, queue = row.queue, batch = row.batch, number = 0, strikes = 0, expires = 0})
        elseif row.settles then
          redis.call('HDEL', work, row.topic)
        elseif row.progress and item then
          item.strikes = 0
          put(item)
        end
      end
    end
  end
  if seq > last() then
    redis.call('HSET', meta, 'end', seq, 'format', given.format)
    ring()
  end
  return current and 1 or 0
end

function operations.page(given)
  local entries, kinds, page = {}, {}, {}
  if given.topic then
    local from, to = '(' .. indexed(given.topic, given.after), '(' .. given.topic .. '\1'
    for at, member in ipairs(redis.call('ZRANGEBYLEX', topics, from, to, 'LIMIT', 0, given.count)) do
      local id = string.format('%d', member:sub(-16))
      entries[at] = redis.call('XRANGE', events, id, id)[1]
    end
  else
    entries = redis.call('XRANGE', events, string.format('%d', given.after + 1), '+', 'COUNT', given.count)
  end
  for _, kind in ipairs(given.kinds or {}) do
    kinds[kind] = true
  end
  for _, entry in ipairs(entries) do
    local event = parsed(entry)
    if (not given.kinds or kinds[event.kind]) and (given.batch or event.batch) == event.batch then
      page[#page + 1] = {event.seq, event.time, event.kind, event.body}
    end
  end
  return {page, #entries == given.count and parsed(entries[#entries]).seq or last(), last()}
end

function operations.work()
  return {redis.call('HVALS', work), tostring(now())}
end

function operations.lease(given)
  for _, seen in ipairs(given.seen) do
    local item = get(seen[1])
    if item and item.number ~= seen[2] then return 0 end
  end
  for _, item in ipairs(given.leases) do
    if not get(item.topic) then return 0 end
  end
  for _, item in ipairs(given.leases) do
    put(item)
  end
  return 1
end

function operations.renew(given)
  local renewed = {}
  for at, lease in ipairs(given.leases) do
    local item = held(lease)
    if item then
      item.expires = now() + given.seconds
      put(item)
    end
    renewed[at] = item and 1 or 0
  end
  return renewed
end

function operations.release(given)
  for _, packed in ipairs(redis.call('HVALS', work)) do
    local item = cmsgpack.unpack(packed)
    if item.consumer and item.consumer == (given.consumer or item.consumer) then
      item.consumer, item.expires, item.strikes = nil, 0, item.strikes + (given.consumer and 1 or 0)
      put(item)
    end
  end
  ring()
end

-- Removes a few old things and says how many, so that the server is never held for long.
function operations.prune(given)
  local looked, after = 0, given.after
  for _, entry in ipairs(redis.call('XRANGE', events, string.format('%d-0', after + 1), '+', 'COUNT', given.count)) do
    local event = parsed(entry)
    if tonumber(event.time) >= given.before then break end
    if not given.spared[event.batch] then
      redis.call('XDEL', events, entry[1])
      redis.call('SREM', keys, event.key)
      redis.call('ZREM', topics, indexed(event.topic, event.seq))
      if (get(event.topic) or {}).seq == event.seq then
        redis.call('HDEL', work, event.topic)
      end
    end
    looked, after = looked + 1, event.seq
  end
  for _, digest in ipairs(redis.call('ZRANGEBYSCORE', ages, '-inf', '(' .. given.before, 'LIMIT', 0, given.count)) do
    redis.call('HDEL', blobs, digest)
    redis.call('ZREM', ages, digest)
    looked = looked + 1
  end
  return {looked, after}
end

return operations[ARGV[1]](cmsgpack.unpack(ARGV[2]))
