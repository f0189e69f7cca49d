/* TensorBoard's event file: protocol buffers, each between checksums. */
#include "report/progress.h"

#include <errno.h>

typedef struct {
  size_t size;
  uint8_t bytes[1024];
} message;

enum { VARINT = 0, FIXED64 = 1, SIZED = 2, FIXED32 = 5 }; /* wire types */

static void put_varint(message *m, uint64_t value) {
  for (; value > 0x7f; value >>= 7)
    m->bytes[m->size++] = (uint8_t)(value | 0x80);
  m->bytes[m->size++] = (uint8_t)value;
}

static void put_field(message *m, int field, int type, const void *bytes, size_t size) {
  put_varint(m, field << 3 | type);
  if (type == SIZED)
    put_varint(m, size);
  memcpy(m->bytes + m->size, bytes, size);
  m->size += size;
}

/* CRC-32C, rotated and offset. */
static uint32_t checksum_of(const void *bytes, size_t size) {
  uint32_t crc = ~0u;
  for (size_t k = 0; k < size; k++) {
    crc ^= ((const uint8_t *)bytes)[k];
    for (int bit = 0; bit < 8; bit++)
      crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
  }
  crc = ~crc;
  return (crc >> 15 | crc << 17) + 0xa282ead8;
}

static void write_checked(FILE *events, const void *bytes, size_t size) {
  fwrite(bytes, 1, size, events);
  fwrite(&(uint32_t){checksum_of(bytes, size)}, 4, 1, events);
}

/* Event: 1 wall_time, 2 step, 3 file_version, 5 summary. */
static void write_event(FILE *events, double wall_time, int step, int field, const void *bytes, size_t size) {
  message event = {0};
  put_field(&event, 1, FIXED64, &wall_time, 8);
  put_varint(&event, 2 << 3 | VARINT), put_varint(&event, step);
  put_field(&event, field, SIZED, bytes, size);
  write_checked(events, &(uint64_t){event.size}, 8);
  write_checked(events, event.bytes, event.size);
  fflush(events);
}

FILE *events_open(const char *path) {
  static const char version[] = "brain.Event:2";
  FILE *events = fopen(path, "wb");
  if (!events)
    die("%s: cannot write it: %s; check the folder and its free space", path, strerror(errno));
  write_event(events, (double)time(NULL), 0, 3, version, strlen(version));
  return events;
}

/* Summary: 1 value, repeated. Value: 1 tag, 2 simple_value. */
void events_add(FILE *events, int epoch, const epoch_record *r) {
  double values[N_METRICS];
  message summary = {0};
  list_metrics(r, values);
  for (int k = 0; k < N_METRICS; k++) {
    message value = {0};
    put_field(&value, 1, SIZED, metric_names[k], strlen(metric_names[k]));
    put_field(&value, 2, FIXED32, &(float){(float)values[k]}, 4);
    if (!isnan(values[k]))
      put_field(&summary, 1, SIZED, value.bytes, value.size);
  }
  write_event(events, r->wall_time, epoch, 5, summary.bytes, summary.size);
}
