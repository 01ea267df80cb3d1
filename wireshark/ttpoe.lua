-- Wireshark dissectors for TTPoE, with ttp-fabric's extensions, and for its hellos.
-- docs/base-ttp.md, protocol.md, memory-protocol.md, link-protocol.md and protected-links.md
-- describe the formats.

local ETHERTYPE_TTP, ETHERTYPE_HELLO, UDP_PORT = 0x9ac6, 0x88b5, 420
local SHIM_AT, ENVELOPE, PACKET_HEADER, CRC_SIZE = 20, 28, 18, 4
local SALT_SIZE, TAG_SIZE = 16, 16

local ttpoe = Proto("ttpoe", "Tesla Transport Protocol over Ethernet")
local hello = Proto("ttphello", "ttp-fabric hello")

ttpoe.prefs.check_crc = Pref.bool("Verify CRCs", false,
	"Verify the CRC32C of extended frames on raw Ethernet, and of links' flits. It is slow.")

local opcodes = {
	[0] = "OPEN", "OPEN_ACK", "OPEN_NACK", "CLOSE", "CLOSE_ACK", "CLOSE_NACK", "PAYLOAD", "ACK",
	"NACK", "NACK_FULL", "NACK_NOLINK",
	[16] = "DATA", [17] = "DATA_ACK_NOW", [18] = "PROBE", [19] = "SACK", [20] = "REOPEN",
	[21] = "GONE", [22] = "ALIVE", [23] = "ALIVE_ACK", [24] = "PROBE_ACK",
	[25] = "DATA_PART",
}
local FIRST_EXTENDED_OPCODE = 16

-- Each chunk's name, and the fields after its handle with their sizes.
local chunks = {
	[1] = { "BYTES", { "length", 2 } },
	[2] = { "OPEN", { "service", 2 }, { "source_service", 2 } },
	[3] = { "FLUSH" },
	[4] = { "RETURN", { "credit", 4 } },
	[5] = { "END" },
	[16] = { "ACCEPT", { "receiver_handle", 3 }, { "credit", 4 } },
	[17] = { "REFUSE", { "reason", 1 } },
	[18] = { "CREDIT", { "credit", 4 }, { "taken", 8 } },
	[19] = { "CLOSED", { "taken", 8 } },
	[32] = { "FLITS" }, [33] = { "WRITE_DATA" }, [34] = { "READ_DATA" },
}
local FIRST_MEMORY_CHUNK, HALF, FLIT = 32, 32, 64
local flit_operations = {
	"READ", "WRITE", "WRITE_MASKED", "READ_LONG", "WRITE_LONG", "COPY", "GUARD_READ",
	"GUARD_WRITE", "GUARD_SIGNAL", "SIGNAL_ADD", "SIGNAL_SWAP",
	[16] = "ADD", [17] = "AND", [18] = "OR", [19] = "XOR", [20] = "MIN", [21] = "MAX",
	[22] = "MIN_UNSIGNED", [23] = "MAX_UNSIGNED", [24] = "SWAP", [25] = "COMPARE_SWAP",
}
local flit_statuses = {
	[0] = "done", "wrong key", "no right", "out of range", "not aligned", "restarted",
	"outside the pod", "silent", "no route", "base TTP only", "frames too large",
	"no remote memory", "no room", "broke the protocol", "no shared key",
}

-- Each form's name, what its code is, and its parts. A third member is added to a part's value.
local flit_forms = {
	[0] = { "Padding", nil, { nil, 3 } },
	{ "Flow control", "flow", { "room", 3 } },
	{ "Bind", nil, { "entry", 1 }, { nil, 2 }, { "space", 4 }, { "key", 8 } },
	{ "Request", "operation", { "entry", 1 }, { "tag", 2 }, { "length", 4 }, { "offset", 8 } },
	{ "Compressed request", "operation", { "entry", 1 }, { "tag", 2 }, { "length", 1, 1 },
		{ "page_offset", 3 } },
	{ "Response", "status", { "count", 1, 1 }, { "tag", 2 }, { "length", 4 } },
	{ "Compressed response", nil, { "count", 1, 1 }, { "tag", 2 } },
	{ "Compressed response with data", nil, { "length", 1, 1 }, { "tag", 2 } },
}
local flit_form_names = {}
for number, form in pairs(flit_forms) do
	flit_form_names[number] = form[1]
end
local chunk_names = {}
for number, chunk in pairs(chunks) do
	chunk_names[number] = chunk[1]
end

-- Rows are a filter name, a type, a label, and that type's further arguments.
local function register(proto, prefix, rows)
	local by_name, list = {}, {}
	for _, row in ipairs(rows) do
		by_name[row[1]] = ProtoField[row[2]](prefix .. row[1], row[3], row[4], row[5], row[6])
		list[#list + 1] = by_name[row[1]]
	end
	proto.fields = list
	return by_name
end

local DEC, HEX = base.DEC, base.HEX
local field = register(ttpoe, "ttpoe.", {
	{ "type", "uint8", "Type and header size", HEX },
	{ "gateway", "bool", "Gateway", 8, nil, 0x80 },
	{ "extended", "bool", "Extended" },
	{ "path", "uint8", "Path", DEC },
	{ "total_length", "uint16", "Total length", DEC },
	{ "hop_limit", "uint8", "Hop limit", DEC },
	{ "way_mtu", "uint16", "MTU of the way", DEC },
	{ "colour", "uint8", "Link's colour", DEC, nil, 0x03 },
	{ "src", "uint24", "Source node", DEC },
	{ "dst", "uint24", "Destination node", DEC },
	{ "shim_length", "uint16", "Shim length", DEC },
	{ "opcode", "uint8", "Opcode", DEC, opcodes, 0x3f },
	{ "sealed", "bool", "Sealed", 8, nil, 0x80 },
	{ "seal.text", "bytes", "Encrypted body" },
	{ "seal.secret", "uint32", "Secret's id", DEC },
	{ "seal.salt", "bytes", "Sender's salt" },
	{ "seal.tag", "bytes", "Authentication tag" },
	{ "vc", "uint8", "Virtual channel", DEC },
	{ "tag", "uint32", "Connection tag", HEX },
	{ "number", "uint32", "Packet number", DEC },
	{ "txid", "uint32", "TxID", DEC },
	{ "rxid", "uint32", "RxID", DEC },
	{ "len", "uint16", "Payload length", DEC },
	{ "payload", "bytes", "Payload" },
	{ "crc", "uint32", "CRC32C", HEX },
	{ "token", "uint64", "Token", HEX },
	{ "offer.mark", "string", "Mark" },
	{ "offer.oldest", "uint8", "Oldest version", DEC },
	{ "offer.newest", "uint8", "Newest version", DEC },
	{ "offer.max_packet", "uint16", "Largest packet", DEC },
	{ "part.total", "uint16", "Length of the payload", DEC },
	{ "part.offset", "uint16", "Offset in the payload", DEC },
	{ "offer.nonce", "uint32", "Nonce", HEX },
	{ "offer.echo", "uint32", "Nonce answered", HEX },
	{ "offer.random", "bytes", "Randomness" },
	{ "offer.random_echo", "bytes", "Randomness answered" },
	{ "sack.latest", "uint32", "Latest packet number", DEC },
	{ "sack.delay", "uint32", "Time held (ns)", DEC },
	{ "sack.duplicates", "uint16", "Duplicates", DEC },
	{ "sack.map", "bytes", "Payloads received early" },
	{ "probe.time", "uint64", "Time sent (ns)", DEC },
	{ "probe.path", "uint8", "Path probed", DEC },
	{ "chunk", "uint8", "Chunk", DEC, chunk_names },
	{ "chunk.handle", "uint24", "Handle", DEC },
	{ "chunk.receiver_handle", "uint24", "Receiver's handle", DEC },
	{ "chunk.length", "uint16", "Length", DEC },
	{ "chunk.bytes", "bytes", "Bytes" },
	{ "chunk.service", "uint16", "Service", DEC },
	{ "chunk.source_service", "uint16", "Sender's service", DEC },
	{ "chunk.credit", "uint32", "Credit", DEC },
	{ "chunk.taken", "uint64", "Bytes taken", DEC },
	{ "chunk.reason", "uint8", "Reason", DEC, { "no such service", "too many flows" } },
	{ "flit.flits", "uint8", "Flits", DEC },
	{ "flit.continued", "uint16", "Halves of an earlier group", DEC },
	{ "flit.control", "bytes", "Control half" },
	{ "flit.form", "uint8", "Field", DEC, flit_form_names, 0xe0 },
	{ "flit.flow", "uint8", "Flow control", DEC, { "OPEN", "GRANT", "CLOSE" }, 0x1f },
	{ "flit.operation", "uint8", "Operation", DEC, flit_operations, 0x1f },
	{ "flit.status", "uint8", "Status", DEC, flit_statuses, 0x1f },
	{ "flit.room", "uint24", "Room for responses", DEC },
	{ "flit.entry", "uint8", "Cache entry", DEC },
	{ "flit.node", "uint32", "Node", DEC },
	{ "flit.space", "uint32", "Space", DEC },
	{ "flit.key", "uint64", "Key", HEX },
	{ "flit.tag", "uint16", "Tag", DEC },
	{ "flit.count", "uint16", "Tags answered", DEC },
	{ "flit.length", "uint32", "Length", DEC },
	{ "flit.offset", "uint64", "Offset", HEX },
	{ "flit.page_offset", "uint24", "Offset in the page", HEX },
	{ "flit.following", "uint64", "Bytes to follow", DEC },
	{ "flit.operand", "uint64", "Operand", DEC },
	{ "flit.compare", "uint64", "Value to compare", DEC },
	{ "flit.mask", "bytes", "Mask" },
	{ "flit.data", "bytes", "Data" },
})

local hello_types = { "link", "announce", "link probe", "probe", "hint", "notice", "challenge" }
local TYPE_FLITS, TYPE_TEST = 8, 10
hello_types[TYPE_FLITS] = "flits"
hello_types[TYPE_TEST] = "link test"
local hello_field = register(hello, "ttphello.", {
	{ "version", "uint8", "Version", DEC },
	{ "type", "uint8", "Type", DEC, hello_types },
	{ "length", "uint16", "Length", DEC },
	{ "id", "uint24", "Node id", DEC },
	{ "ready", "bool", "Ready", 8, nil, 0x01 },
	{ "deaf", "bool", "Hears nothing", 8, nil, 0x02 },
	{ "switch", "bool", "Switch", 8, nil, 0x04 },
	{ "solicit", "bool", "Asks who is there", 8, nil, 0x08 },
	{ "instance", "uint32", "Instance", HEX },
	{ "heard", "uint32", "Instance last heard", HEX },
	{ "mtu", "uint16", "MTU", DEC },
	{ "interval", "uint16", "Interval (ms)", DEC },
	{ "node", "string", "Node" },
	{ "port", "string", "Port" },
	{ "colour", "uint8", "Colour", DEC, nil, 0x03 },
	{ "full", "bool", "Full size", 8, nil, 0x40 },
	{ "sequence", "uint16", "Sequence", DEC },
	{ "training", "bool", "Part of a training", 8, nil, 0x02 },
	{ "test", "uint32", "Test", HEX },
	{ "test.second", "bool", "From the second end", 8, nil, 0x02 },
	{ "test.sequence", "uint32", "Sequence", DEC },
	{ "words", "uint16", "STAR words", DEC },
	{ "word.payload", "bytes", "First payload" },
	{ "word.context", "uint32", "First context", DEC },
	{ "word.type", "uint8", "First type", DEC, nil, 0xf8 },
	{ "receipt", "bool", "Has a receipt", 16, nil, 0x0001 },
	{ "trained", "bool", "Training has arrived", 16, nil, 0x0002 },
	{ "inquiring", "bool", "Inquiring", 16, nil, 0x0004 },
	{ "moved", "bool", "Sends on a spare", 16, nil, 0x0008 },
	{ "left", "bool", "Has left the link", 16, nil, 0x0010 },
	{ "dispensable", "bool", "Has other ways", 16, nil, 0x0020 },
	{ "draining", "bool", "Draining", 16, nil, 0x0040 },
	{ "flushed", "bool", "Flushed", 16, nil, 0x0080 },
	{ "stopping", "bool", "Stopping", 16, nil, 0x0100 },
	{ "session", "uint8", "Session", DEC },
	{ "epoch", "uint8", "Epoch", DEC },
	{ "heard_session", "uint8", "Session last heard", DEC },
	{ "heard_epoch", "uint8", "Epoch last heard", DEC },
	{ "arrived", "uint32", "Frames that arrived", DEC },
	{ "arrived_full", "uint32", "Full probes that arrived", DEC },
	{ "damaged", "uint32", "Damaged probes", DEC },
	{ "excused", "uint32", "Dropped by the host", DEC },
	{ "longest", "uint16", "Longest probe", DEC },
	{ "time", "uint32", "Time (us)", DEC },
	{ "echo", "uint32", "Time echoed (us)", DEC },
	{ "fault", "uint8", "Fault", DEC, { [0] = "none", "loss", "corruption", "large frames" } },
	{ "fault.bad", "uint32", "Bad frames", DEC },
	{ "fault.total", "uint32", "Out of", DEC },
	{ "fault.ms", "uint24", "Within (ms)", DEC },
	{ "fault.longest", "uint16", "Longest that passed", DEC },
	{ "loss_ppm", "uint32", "Recent loss (ppm)", DEC },
	{ "corrupt_ppm", "uint32", "Recent corruption (ppm)", DEC },
	{ "flush", "uint8", "Flush number", DEC },
	{ "flush.hops", "uint8", "Flush hops", DEC },
	{ "trace", "uint8", "Trace number", DEC },
	{ "trace.hops", "uint8", "Trace hops", DEC },
	{ "trace.source", "uint24", "Trace source", DEC },
	{ "detour", "uint24", "Detour for", DEC },
	{ "detour.dead", "bool", "Unreachable", 8, nil, 0x01 },
	{ "terms.offer", "uint32", "Offer", HEX },
	{ "terms.echo", "uint32", "Offer answered", HEX },
	{ "terms.ticket", "uint32", "Ticket", HEX },
	{ "terms.taken", "uint32", "First flit not passed on", DEC },
	{ "flits.poll", "bool", "Poll", 8, nil, 0x01 },
	{ "flits.ticket", "uint32", "Ticket", HEX },
	{ "flits.serial", "uint32", "Serial", DEC },
	{ "status.ticket", "uint32", "Ticket of the status", HEX },
	{ "status.serial", "uint32", "Serial last heard", DEC },
	{ "status.next", "uint32", "First flit missing", DEC },
	{ "status.reach", "uint16", "Reach", DEC },
	{ "status.normal", "uint16", "Credits, normal", DEC },
	{ "status.urgent", "uint16", "Credits, urgent", DEC },
	{ "status.bulk", "uint16", "Credits, bulk", DEC },
	{ "gap.offset", "uint16", "Gap at", DEC },
	{ "gap.count", "uint16", "Flits in it", DEC },
	{ "flit.sequence", "uint24", "Flit", DEC },
	{ "flit.crc", "uint32", "CRC32C", HEX },
	{ "segment.vc", "uint8", "Segment of channel", DEC, nil, 0xc0 },
	{ "segment.sectors", "uint8", "Sectors", DEC, nil, 0x3f },
	{ "segment.bytes", "bytes", "Bytes" },
	{ "stamp.key", "uint32", "Key id", DEC },
	{ "stamp.run", "uint32", "Run", HEX },
	{ "stamp.count", "uint64", "Count", HEX },
	{ "stamp.echo_run", "uint32", "Run echoed", HEX },
	{ "stamp.echo_count", "uint64", "Count echoed", HEX },
	{ "stamp.tag", "bytes", "Tag" },
	{ "option", "bytes", "Unknown option" },
	{ "crc", "uint32", "CRC32C", HEX },
})

local function problem(name, text, group)
	return ProtoExpert.new(name, text, group, expert.severity.ERROR)
end

local malformed = problem("ttpoe.malformed", "Malformed or cut short", expert.group.MALFORMED)
local bad_crc = problem("ttpoe.crc.bad", "Bad CRC32C", expert.group.CHECKSUM)
local bad_hello = problem("ttphello.malformed", "Malformed or damaged", expert.group.MALFORMED)
ttpoe.experts = { malformed, bad_crc }
hello.experts = { bad_hello }

local crc_table = {}
for byte = 0, 255 do
	local crc = byte
	for _ = 1, 8 do
		crc = bit.bxor(bit.rshift(crc, 1), bit.band(crc, 1) == 1 and 0x82f63b78 or 0)
	end
	crc_table[byte] = crc
end

local function crc_matches(bytes, range, so_far)
	local crc = 0xffffffff - (so_far or 0)
	for at = 1, #bytes do
		crc = bit.bxor(bit.rshift(crc, 8), crc_table[bit.band(bit.bxor(crc, bytes:byte(at)), 255)])
	end
	return bit.bnot(crc) % 2 ^ 32 == range:uint()
end

-- Reads fields one after another. A read past the end gives nil and sets `failed`.
local Reader = {}
Reader.__index = Reader

local function reader(tvb, at, stop)
	return setmetatable({ tvb = tvb, at = at, stop = math.min(stop, tvb:len()) }, Reader)
end

function Reader:left()
	return self.stop - self.at
end

function Reader:take(size)
	if size > self:left() then
		self.failed, self.at = true, self.stop
		return nil
	end
	self.at = self.at + size
	return size > 0 and self.tvb(self.at - size, size) or nil
end

function Reader:add(tree, which, size)
	local range = self:take(size)
	return range, range and tree:add(which, range)
end

local function read_fields(body, tree, names_and_sizes)
	for at = 1, #names_and_sizes, 2 do
		body:add(tree, field[names_and_sizes[at]], names_and_sizes[at + 1])
	end
end

-- The parts of a field's data, as read_fields() takes them.
local function flit_data(form, code, length)
	if form[2] ~= "operation" then
		return { "flit.data", length or 0 }
	end
	local name = flit_operations[code]
	if name == "WRITE" or name == "WRITE_MASKED" then
		return { "flit.mask", name == "WRITE" and 0 or HALF, "flit.data", length }
	elseif name == "COPY" then
		return { "flit.node", 4, "flit.space", 4, "flit.key", 8, "flit.offset", 8,
			"flit.following", 8 }
	end
	return code >= 10 and { "flit.operand", 8, "flit.compare", 8 } or {}
end

-- Reads one field of a control half, and its data from `flits`, where that may be cut short.
local function read_flit_field(control, flits, tree)
	local start, first = control.at, control:take(1)
	local form, code, length = flit_forms[first:bitfield(0, 3)], first:bitfield(3, 5), nil
	local item = first:uint() ~= 0 and tree:add(field["flit.form"], first)
	if form[2] then
		item:add(field["flit." .. form[2]], first)
	end
	for at = 3, #form do
		local name, range = form[at][1], control:take(form[at][2])
		if name and range and form[at][3] then
			item:add(field["flit." .. name], range, range:uint() + form[at][3])
		elseif name and range then
			item:add(field["flit." .. name], range)
		end
		length = name == "length" and range and range:uint() + (form[at][3] or 0) or length
	end
	if item and not control.failed then
		item:set_len(control.at - start)
		local parts, size = flit_data(form, code, length), 0
		for at = 1, #parts, 2 do
			flits:add(item, field[parts[at]], math.min(parts[at + 1], flits:left()))
			size = size + parts[at + 1]
		end
		flits:take(math.min(-size % HALF, flits:left()))
	end
end

local function read_flits(body, tree)
	local continued = body:add(tree, field["flit.continued"], 2)
	local count = body:add(tree, field["flit.flits"], 1)
	if not count then
		return
	end
	local flits = reader(body.tvb, body.at, math.min(body.at + FLIT * count:uint(), body.stop))
	body:take(FLIT * count:uint())
	-- A frame that was cut short may end within a half.
	flits.stop = flits.stop - flits:left() % HALF
	flits:add(tree, field["flit.data"], HALF * continued:uint())
	while flits:left() > 0 do
		local control = reader(body.tvb, flits.at, flits.at + HALF)
		local _, item = flits:add(tree, field["flit.control"], HALF)
		while control:left() > 0 do
			read_flit_field(control, flits, item)
		end
		body.failed = body.failed or control.failed
	end
	body.failed = body.failed or flits.failed
end

local function read_memory_chunk(body, tree, name)
	if name == "FLITS" then
		return read_flits(body, tree)
	end
	local length = body:add(tree, field["flit.length"], 3)
	body:add(tree, field["flit.tag"], name == "READ_DATA" and 2 or 0)
	body:add(tree, field["flit.data"], length and length:uint() or 0)
end

local function read_chunk(body, tree)
	local start = body.at
	local number, item = body:add(tree, field.chunk, 1)
	local chunk = chunks[number:uint()]
	if not chunk then
		return nil
	end
	if number:uint() >= FIRST_MEMORY_CHUNK then
		read_memory_chunk(body, item, chunk[1])
	else
		body:add(item, field["chunk.handle"], 3)
	end
	for at = 2, #chunk do
		local range = body:add(item, field["chunk." .. chunk[at][1]], chunk[at][2])
		if range and chunk[at][1] == "length" then
			body:add(item, field["chunk.bytes"], math.min(range:uint(), body:left()))
			body.failed = body.failed or body.at - start < 6 + range:uint()
		end
	end
	item:set_len(body.at - start)
	return chunk[1]
end

local function read_data(body, tree)
	local names = {}
	while body:left() > 0 do
		local name = read_chunk(body, tree)
		if not name then
			body:add(tree, field.payload, body:left())
		elseif name ~= names[#names] then
			names[#names + 1] = name
		end
	end
	return " [" .. table.concat(names, " ") .. "]"
end

local function read_offer(body, tree)
	read_fields(body, tree, { "offer.mark", 4, "offer.oldest", 1, "offer.newest", 1,
		"offer.max_packet", 2, "token", 8, "offer.nonce", 4, "offer.echo", 4 })
	if body:left() >= 2 * SALT_SIZE then
		read_fields(body, tree, { "offer.random", SALT_SIZE, "offer.random_echo", SALT_SIZE })
	end
	return " [offer]"
end

local function read_probe(body, tree)
	read_fields(body, tree, { "probe.time", 8, "probe.path", 1 })
end

local function read_sack(body, tree, name)
	read_fields(body, tree, { "sack.latest", 4, "sack.delay", 4, "sack.duplicates", 2 })
	if name == "PROBE_ACK" then
		read_probe(body, tree)
	end
	return body:add(tree, field["sack.map"], body:left()) and " [gap]"
end

local function read_part(body, tree)
	read_fields(body, tree, { "part.total", 2, "part.offset", 2 })
	body:add(tree, field.payload, body:left())
end

local function read_token(body, tree)
	body:add(tree, field.token, 8)
end

-- Each returns a note for the Info column, or nothing.
local extended_bodies = {
	OPEN = read_offer, OPEN_ACK = read_offer, REOPEN = read_offer,
	DATA = read_data, DATA_ACK_NOW = read_data, DATA_PART = read_part,
	PROBE = read_probe, SACK = read_sack, PROBE_ACK = read_sack,
	ALIVE = read_token, ALIVE_ACK = read_token,
}

local function has_offer(tvb, at, stop, name)
	return extended_bodies[name] == read_offer and math.min(stop, tvb:len()) >= at + 4
		and tvb:raw(at, 4) == "XTTP"
end

-- `ids` are the two node ids as the CRC covers them; UDP does not carry them.
local function read_extended(tvb, at, stop, tree, name, ids)
	local body = reader(tvb, at + PACKET_HEADER, stop - CRC_SIZE)
	if body:left() < 0 then
		tree:add_proto_expert_info(malformed)
		return nil
	end
	local note = extended_bodies[name] and extended_bodies[name](body, tree, name)
	if stop > tvb:len() then
		return note
	end
	if body.failed then
		tree:add_proto_expert_info(malformed)
	end
	local crc = tvb(stop - CRC_SIZE, CRC_SIZE)
	local item = tree:add(field.crc, crc)
	if ids and ttpoe.prefs.check_crc and not crc_matches(ids .. tvb:raw(at, body.stop - at), crc) then
		item:add_proto_expert_info(bad_crc)
		return " [bad CRC]"
	end
	return note
end

local function trailer_of_sealed(name)
	local read = extended_bodies[name]
	local is_control = not read or read == read_offer or read == read_token
	return TAG_SIZE + (is_control and 4 + SALT_SIZE or 0)
end

-- Secrets never leave the daemons, so the body stays as it is.
local function read_sealed(rest, tree, length, trailer, whole)
	rest:add(tree, field["seal.text"], math.min(length, rest:left()))
	if trailer > TAG_SIZE then
		read_fields(rest, tree, { "seal.secret", 4, "seal.salt", SALT_SIZE })
	end
	rest:add(tree, field["seal.tag"], TAG_SIZE)
	if rest.failed and whole then
		tree:add_proto_expert_info(malformed)
	end
	return " [sealed]"
end

local function read_packet(tvb, at, stop, tree, extended, ids)
	if stop > tvb:reported_len() or math.min(stop, tvb:len()) < at + PACKET_HEADER then
		tree:add_proto_expert_info(malformed)
		return "Malformed"
	end
	local opcode, length = tvb(at, 1):uint() % 64, stop - at - PACKET_HEADER
	local name = opcodes[opcode] or "Opcode " .. opcode
	extended = extended or opcode >= FIRST_EXTENDED_OPCODE
		or has_offer(tvb, at + PACKET_HEADER, stop, name)
	tree:add(field.extended, extended):set_generated()

	local header = reader(tvb, at, stop)
	local sealed = extended and tvb(at, 1):bitfield(0) == 1
	local trailer = sealed and trailer_of_sealed(name) or CRC_SIZE
	read_fields(header, tree, { "opcode", 1, "vc", 1 })
	if extended then
		tree:add(field.sealed, tvb(at, 1))
		read_fields(header, tree, { "tag", 4, "number", 4 })
		length = math.max(length - trailer, 0)
	else
		header:take(8)
	end
	read_fields(header, tree, { "txid", 4, "rxid", 4 })
	tree:add(field.len, length):set_generated()

	local info = string.format("%s VC=%d TxID=%.0f RxID=%.0f Len=%d", name, tvb(at + 1, 1):uint(),
		tvb(at + 10, 4):uint(), tvb(at + 14, 4):uint(), length)
	if sealed then
		return info .. read_sealed(header, tree, length, trailer, stop <= tvb:len())
	elseif extended then
		return info .. (read_extended(tvb, at, stop, tree, name, ids) or "")
	end
	header:add(tree, field.payload, header:left())
	return info
end

local function read_ethernet(tvb, tree)
	if tvb:len() < ENVELOPE then
		tree:add_proto_expert_info(malformed)
		return "Malformed"
	end
	local flags, shim_length = tvb(1, 1), tvb(SHIM_AT + 6, 2)
	local extended = flags:bitfield(1) == 1
	tree:add(field.type, tvb(0, 1))
	tree:add(field.gateway, flags)
	tree:add(field.total_length, tvb(2, 2))
	if extended then
		tree:add(field.path, flags, flags:uint() % 64)
		tree:add(field.hop_limit, tvb(8, 1))
		if tvb(10, 2):uint() + tvb(12, 2):uint() == 0xffff then
			tree:add(field.way_mtu, tvb(10, 2))
		end
		if tvb(9, 1):bitfield(0) == 1 then
			tree:add(field.colour, tvb(9, 1))
		end
	end
	if flags:bitfield(0) == 1 and shim_length:uint() == 2 then
		return "Gateway advertisement"
	end
	read_fields(reader(tvb, SHIM_AT, ENVELOPE), tree, { "src", 3, "dst", 3, "shim_length", 2 })
	return string.format("%d → %d %s", tvb(SHIM_AT, 3):uint(), tvb(SHIM_AT + 3, 3):uint(),
		read_packet(tvb, ENVELOPE, SHIM_AT + shim_length:uint(), tree, extended,
			tvb:raw(SHIM_AT, 6)))
end

local function read_udp(tvb, tree, source_port)
	local extended = source_port ~= UDP_PORT
	if extended then
		tree:add(field.path, source_port % 64):set_generated()
	end
	return read_packet(tvb, 0, tvb:reported_len(), tree, extended)
end

function ttpoe.dissector(tvb, pinfo, root)
	-- Tesla's hosts answer each datagram with an ICMP error, which quotes it.
	if pinfo.in_error_pkt or tvb:len() == 0 then
		return 0
	end
	if pinfo.match_uint ~= ETHERTYPE_TTP and tvb:len() >= 28 and tvb:raw(0, 4) == "TTPH" then
		return hello.dissector:call(tvb, pinfo, root)
	end
	local tree = root:add(ttpoe, tvb())
	pinfo.cols.protocol = "TTPoE"
	pinfo.cols.info = pinfo.match_uint == ETHERTYPE_TTP and read_ethernet(tvb, tree)
		or read_udp(tvb, tree, pinfo.src_port)
	return tvb:len()
end

local function read_bulletin(value, tree)
	local flags = value:take(2)
	if not flags then
		return
	end
	for _, name in ipairs({ "receipt", "trained", "inquiring", "moved", "left", "dispensable",
		"draining", "flushed", "stopping" }) do
		tree:add(hello_field[name], flags)
	end
	for name, size in ([[session 1 epoch 1 heard_session 1 heard_epoch 1 arrived 4 arrived_full 4
		damaged 4 excused 4 longest 2 time 4 echo 4 fault 1 fault.bad 4 fault.total 4 fault.ms 3
		fault.longest 2 loss_ppm 4 corrupt_ppm 4 flush 1 flush.hops 1 trace 1 trace.hops 1
		trace.source 3]]):gmatch("(%S+) (%d)") do
		value:add(tree, hello_field[name], tonumber(size))
	end
end

local function read_detours(value, tree)
	while value:left() >= 4 do
		local _, item = value:add(tree, hello_field.detour, 3)
		value:add(item, hello_field["detour.dead"], 1)
	end
end

local STAMP_SIZE = 44

local function read_stamp(value, tree)
	for name, size in ("key 4 run 4 count 8 echo_run 4 echo_count 8 tag 16"):gmatch("(%S+) (%d+)") do
		value:add(tree, hello_field["stamp." .. name], tonumber(size))
	end
end

-- In all but a hello, a flag says that a stamp ends what the CRC covers.
local function read_flagged_stamp(tvb, flags_at, covered, tree)
	local start = covered - STAMP_SIZE
	if tvb(flags_at, 1):uint() % 2 == 1 and start > flags_at then
		read_stamp(reader(tvb, start, covered), tree:add(tvb(start, STAMP_SIZE), "Stamp"))
	end
end

local function read_hello_fields(value, tree, names_and_sizes)
	for name, size in names_and_sizes:gmatch("(%S+) (%d+)") do
		value:add(tree, hello_field[name], tonumber(size))
	end
end

local function read_terms(value, tree)
	read_hello_fields(value, tree, "terms.offer 4 terms.echo 4 terms.ticket 4 terms.taken 4")
end

local LINK_FLIT, FLIT_FRAME_FIXED, SEGMENT_STARTS = 640, 38, { 8, 136, 264, 392, 516, 636 }

-- A capture of ttpd's has the frames inside as well, so they are not put together here.
local function read_link_flit(tvb, at, ticket, tree)
	local item, covered = tree:add(hello_field["flit.sequence"], tvb(at, 3)), LINK_FLIT - CRC_SIZE
	item:set_len(LINK_FLIT)
	for number = 1, 5 do
		local header, start = tvb(at + 2 + number, 1), SEGMENT_STARTS[number]
		local length = math.min(4 * header:bitfield(2, 6), SEGMENT_STARTS[number + 1] - start)
		if length > 0 then
			local segment = item:add(hello_field["segment.vc"], header)
			segment:add(hello_field["segment.sectors"], header)
			segment:add(hello_field["segment.bytes"], tvb(at + start, length))
		end
	end
	local crc = tvb(at + covered, CRC_SIZE)
	item:add(hello_field["flit.crc"], crc)
	if ttpoe.prefs.check_crc and not crc_matches(tvb:raw(at, covered), crc, ticket) then
		item:add_proto_expert_info(bad_hello)
	end
end

local function read_flit_frame(tvb, covered, tree)
	local header, count = reader(tvb, 5, covered), 0
	read_hello_fields(header, tree, [[type 1 length 2 flits.poll 1 colour 1 flits.ticket 4
		flits.serial 4 status.ticket 4 status.serial 4 status.next 4 status.reach 2
		status.normal 2 status.urgent 2 status.bulk 2]])
	while header:left() >= 4 do
		read_hello_fields(header, tree, "gap.offset 2 gap.count 2")
	end
	tree:add(hello_field.crc, tvb(covered, CRC_SIZE))
	for at = covered + CRC_SIZE, tvb:len() - LINK_FLIT, LINK_FLIT do
		read_link_flit(tvb, at, tvb(10, 4):uint(), tree)
		count = count + 1
	end
	return (count > 0 and string.format("Flits: %d, first %d", count,
		tvb(covered + CRC_SIZE, 3):uint()) or tvb(8, 1):bitfield(7) == 1 and "Poll" or "Status")
		.. (covered > FLIT_FRAME_FIXED and " [gap]" or "")
end

local health_options = { [3] = { "Bulletin", read_bulletin }, [4] = { "Detours", read_detours },
	[5] = { "Stamp", read_stamp }, [6] = { "Terms of protection", read_terms } }

local function read_mesh_message(tvb, tree)
	for _, row in ipairs({ { "type", 5, 1 }, { "length", 6, 2 }, { "id", 8, 3 },
		{ "instance", 12, 4 } }) do
		tree:add(hello_field[row[1]], tvb(row[2], row[3]))
	end
	return string.format("Mesh %s from %d", hello_types[tvb(5, 1):uint()], tvb(8, 3):uint())
end

local STAR_SIZE = 25

-- The words of a frame are all of one pattern, so the first stands for them.
local function read_words(tvb, at, tree)
	local count = math.floor((tvb(6, 2):uint() - CRC_SIZE - STAMP_SIZE - at) / STAR_SIZE)
	if count > 0 then
		local words = tree:add(hello_field.words, tvb(at, count * STAR_SIZE), count)
		words:add(hello_field["word.payload"], tvb(at, 16))
		words:add(hello_field["word.context"], tvb(at + 16, 4))
		words:add(hello_field["word.type"], tvb(at + 20, 1))
	end
end

local function read_link_test(tvb, tree)
	for _, row in ipairs({ { "type", 5, 1 }, { "length", 6, 2 }, { "test.second", 8, 1 },
		{ "test", 12, 4 }, { "test.sequence", 16, 4 } }) do
		tree:add(hello_field[row[1]], tvb(row[2], row[3]))
	end
	read_words(tvb, 20, tree)
	return string.format("Link test %.0f, %d bytes", tvb(16, 4):uint(), tvb(6, 2):uint())
end

local function read_link_probe(tvb, tree)
	tree:add(hello_field.type, tvb(5, 1))
	tree:add(hello_field.length, tvb(6, 2))
	tree:add(hello_field.colour, tvb(9, 1))
	tree:add(hello_field.full, tvb(9, 1))
	tree:add(hello_field.training, tvb(8, 1))
	tree:add(hello_field.sequence, tvb(10, 2))
	read_words(tvb, 12, tree)
	return string.format("Link probe %d, %d bytes", tvb(10, 2):uint(), tvb(6, 2):uint())
end

local function read_hello_options(body, tree)
	local options, names = { hello_field.node, hello_field.port }, ""
	while body:left() > 0 do
		local head = body:take(2)
		local known = head and options[head(0, 1):uint()]
		local health = head and health_options[head(0, 1):uint()]
		local start, value = body.at, head and body:take(head(1, 1):uint())
		if value and health then
			health[2](reader(body.tvb, start, body.at), tree:add(value, health[1]))
		elseif value then
			tree:add(known or hello_field.option, value)
			names = names .. (known and " " .. value:string() or "")
		end
	end
	return names
end

function hello.dissector(tvb, pinfo, root)
	-- The ethertype is for anybody's experiments.
	if tvb:len() < 28 or tvb:raw(0, 4) ~= "TTPH" then
		return 0
	end
	local tree, covered = root:add(hello, tvb()), tvb(6, 2):uint() - CRC_SIZE
	pinfo.cols.protocol = "TTP hello"
	local kind = tvb(5, 1):uint()
	local is_mesh = kind > 3 and hello_types[kind]
	if covered < (is_mesh and 16 or 24) or covered + CRC_SIZE > tvb:len()
		or not crc_matches(tvb:raw(0, covered), tvb(covered, CRC_SIZE)) then
		tree:add_proto_expert_info(bad_hello)
		pinfo.cols.info = "Malformed"
		return tvb:len()
	end
	if kind == TYPE_FLITS then
		pinfo.cols.info = read_flit_frame(tvb, covered, tree)
		return tvb:len()
	end
	if kind == TYPE_TEST then
		pinfo.cols.info = read_link_test(tvb, tree)
		read_flagged_stamp(tvb, 8, covered, tree)
		return tvb:len()
	end
	if kind == 3 or is_mesh then
		pinfo.cols.info = (is_mesh and read_mesh_message or read_link_probe)(tvb, tree)
		read_flagged_stamp(tvb, is_mesh and 11 or 8, covered, tree)
		return tvb:len()
	end
	for _, row in ipairs({ { "version", 4, 1 }, { "type", 5, 1 }, { "length", 6, 2 },
		{ "id", 8, 3 }, { "ready", 11, 1 }, { "deaf", 11, 1 }, { "switch", 11, 1 },
		{ "solicit", 11, 1 }, { "instance", 12, 4 }, { "heard", 16, 4 }, { "mtu", 20, 2 },
		{ "interval", 22, 2 } }) do
		tree:add(hello_field[row[1]], tvb(row[2], row[3]))
	end
	local names = read_hello_options(reader(tvb, 24, covered), tree)
	tree:add(hello_field.crc, tvb(covered, CRC_SIZE))
	pinfo.cols.info = string.format("Hello (%s) from %d%s",
		hello_types[tvb(5, 1):uint()] or "unknown", tvb(8, 3):uint(), names)
	return tvb:len()
end

DissectorTable.get("ethertype"):add(ETHERTYPE_TTP, ttpoe)
DissectorTable.get("ethertype"):add(ETHERTYPE_HELLO, hello)
DissectorTable.get("udp.port"):add(UDP_PORT, ttpoe)
