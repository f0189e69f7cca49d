/* TensorBoard's event file: protocol buffers, each between checksums. */
#include "report/progress.h"

typedef struct {
  size_t size;
  uint8_t bytes[1024];
} message;

enum { VARINT = 0, FIXED64 = 1, SIZED = 2, FIXED32 = 5 }; /* wire types */

/* The numbers of the fields of TensorFlow's messages Event, Summary and Summary.Value. */
enum { EVENT_WALL_TIME = 1, EVENT_STEP = 2, EVENT_FILE_VERSION = 3, EVENT_SUMMARY = 5 };
enum { SUMMARY_VALUE = 1 };
enum { VALUE_TAG = 1, VALUE_NUMBER = 2 };

/* Seven bits a byte, the lowest first. The eighth says that more follow. */
static void put_varint(message *m, uint64_t value) {
  for (; value > 0x7f; value >>= 7)
    m->bytes[m->size++] = (uint8_t)(value | 0x80);
  m->bytes[m->size++] = (uint8_t)value;
}

static void put_key(message *m, int field, int type) {
  put_varint(m, field << 3 | type);
}

static void put_field(message *m, int field, int type, const void *bytes, size_t size) {
  put_key(m, field, type);
  if (type == SIZED)
    put_varint(m, size);
  memcpy(m->bytes + m->size, bytes, size);
  m->size += size;
}

/* CRC-32C, rotated and offset as in TensorFlow's record files. */
static uint32_t checksum_of(const void *bytes, size_t size) {
  const uint32_t polynomial = 0x82f63b78;
  const uint32_t offset = 0xa282ead8;
  uint32_t crc = ~0u;
  for (size_t k = 0; k < size; k++) {
    crc ^= ((const uint8_t *)bytes)[k];
    for (int bit = 0; bit < 8; bit++)
      crc = crc >> 1 ^ (crc & 1 ? polynomial : 0);
  }
  crc = ~crc;
  return (crc >> 15 | crc << 17) + offset;
}

static void write_checked(FILE *events, const void *bytes, size_t size) {
  fwrite(bytes, 1, size, events);
  fwrite(&(uint32_t){checksum_of(bytes, size)}, sizeof(uint32_t), 1, events);
}

/* `field` says what the bytes are. */
static void write_event(FILE *events, double wall_time, int step, int field, const void *bytes, size_t size) {
  message event = {0};
  put_field(&event, EVENT_WALL_TIME, FIXED64, &wall_time, sizeof wall_time);
  put_key(&event, EVENT_STEP, VARINT);
  put_varint(&event, step);
  put_field(&event, field, SIZED, bytes, size);
  write_checked(events, &(uint64_t){event.size}, sizeof(uint64_t));
  write_checked(events, event.bytes, event.size);
  fflush(events);
}

FILE *events_open(const char *path) {
  static const char version[] = "brain.Event:2";
  FILE *events = fopen(path, "wb");
  if (!events)
    cannot_write(path);
  write_event(events, (double)time(NULL), 0, EVENT_FILE_VERSION, version, strlen(version));
  return events;
}

void events_add(FILE *events, int epoch, const epoch_record *r) {
  double values[N_METRICS];
  message summary = {0};
  list_metrics(r, values);
  for (int k = 0; k < N_METRICS; k++) {
    if (isnan(values[k]))
      continue;
    const float number = (float)values[k];
    message value = {0};
    put_field(&value, VALUE_TAG, SIZED, metric_names[k], strlen(metric_names[k]));
    put_field(&value, VALUE_NUMBER, FIXED32, &number, sizeof number);
    put_field(&summary, SUMMARY_VALUE, SIZED, value.bytes, value.size);
  }
  write_event(events, r->wall_time, epoch, EVENT_SUMMARY, summary.bytes, summary.size);
}
