/* Big-endian integers at any alignment, and a bounds-checked reader for untrusted bytes. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static inline uint16_t get16(const uint8_t *at)
{
	return (uint16_t)(at[0] << 8 | at[1]);
}

static inline uint32_t get24(const uint8_t *at)
{
	return (uint32_t)at[0] << 16 | get16(at + 1);
}

static inline uint32_t get32(const uint8_t *at)
{
	uint32_t value;

	memcpy(&value, at, sizeof(value));
	return be32toh(value);
}

static inline uint64_t get64(const uint8_t *at)
{
	return (uint64_t)get32(at) << 32 | get32(at + 4);
}

/* Each put returns the byte after the value. */
static inline uint8_t *put8(uint8_t *at, uint8_t value)
{
	*at = value;
	return at + 1;
}

static inline uint8_t *put16(uint8_t *at, uint16_t value)
{
	return put8(put8(at, (uint8_t)(value >> 8)), (uint8_t)value);
}

static inline uint8_t *put24(uint8_t *at, uint32_t value)
{
	return put16(put8(at, (uint8_t)(value >> 16)), (uint16_t)value);
}

static inline uint8_t *put32(uint8_t *at, uint32_t value)
{
	value = htobe32(value);
	memcpy(at, &value, sizeof(value));
	return at + sizeof(value);
}

static inline uint8_t *put64(uint8_t *at, uint64_t value)
{
	return put32(put32(at, (uint32_t)(value >> 32)), (uint32_t)value);
}

/* A read past the end gives zero and sets `failed`, which sticks: check it before using a field. */
struct reader {
	const uint8_t *at;
	size_t left;
	bool failed;
};

/* NULL if fewer bytes are left. */
static inline const uint8_t *read_bytes(struct reader *reader, size_t count)
{
	const uint8_t *bytes = reader->at;

	if (count > reader->left) {
		reader->failed = true;
		reader->left = 0;
		return NULL;
	}
	reader->at += count;
	reader->left -= count;
	return bytes;
}

static inline uint8_t read8(struct reader *reader)
{
	const uint8_t *at = read_bytes(reader, 1);

	return at ? *at : 0;
}

static inline uint16_t read16(struct reader *reader)
{
	const uint8_t *at = read_bytes(reader, 2);

	return at ? get16(at) : 0;
}

static inline uint32_t read24(struct reader *reader)
{
	const uint8_t *at = read_bytes(reader, 3);

	return at ? get24(at) : 0;
}

static inline uint32_t read32(struct reader *reader)
{
	const uint8_t *at = read_bytes(reader, 4);

	return at ? get32(at) : 0;
}

static inline uint64_t read64(struct reader *reader)
{
	const uint8_t *at = read_bytes(reader, 8);

	return at ? get64(at) : 0;
}
