-- Read some of the texts that are kept of a finished cohort.
--
-- @reads_only
-- @arg id
-- @arg attempt
-- @arg created     of the cohort that the caller has read: one that took its place since has other texts
-- @arg names       JSON: fields of the texts; with none, their names are read
--
-- Values: all names, or the values of the first few. Ask again for the rest.
-- Outcomes: read, not_kept

local c, entry, names = load(args.id), args.attempt .. ':' .. args.id, cjson.decode(args.names)
local key = c.attempt == args.attempt and c.texts or prefix .. 'old_texts:' .. entry
local same_cohort = field_of(read_attempt(c, 'cohort', args.attempt), 'created') == args.created
if not (same_cohort and is_kept(entry) and call('HEXISTS', key, 'prompt') == 1) then return reply('not_kept') end
return reply('read', #names == 0 and call('HKEYS', key) or read_some(key, names))
