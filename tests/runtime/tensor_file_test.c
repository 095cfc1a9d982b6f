// The files in data/ were written by NumPy and safetensors themselves: see make.py there.
#include "tests/harness.h"

#include "formats/tensor_file.h"

#define DATA "tests/runtime/data/"

typedef struct {
  const char *name, *expected;
} Case;

static bool read_any(const char *path, Tensor *tensor, Diags *diags) {
  if (path_has_extension(path, ".npy")) {
    return npy_read(test_arena(), path, tensor, diags, test_limits());
  }
  TensorList tensors = {0};
  bool ok = checkpoint_read(test_arena(), path, &tensors, diags, test_limits());
  if (ok) {
    *tensor = tensors.items[tensors.count - 1].tensor;
    assert_string_equal(tensors.items[tensors.count - 1].name, "w");
  }
  return ok;
}

static const Case good_files[] = {
    {"f64.npy", "f64[2, 3]"},
    {"fortran.npy", "f32[2, 3]"},
    {"big-endian-fortran.npy", "i16[2, 3]"},
    {"version3.npy", "f16[2, 3]"},
    {"stored.npz", "f32[2, 3]"},
    {"compressed.npz", "f64[2, 3]"},
    {"zip64-stored.npz", "f32[2, 3]"},
    {"zip64-compressed.npz", "f32[2, 3]"},
    {"bf16.safetensors", "bf16[2, 3]"},
    {"model.safetensors.index.json", "f16[2, 3]"},
    {"model-00001-of-00002.safetensors", "f16[2, 3]"},
    {".", "f16[2, 3]"},
};

static void file_is_read(void **state) {
  const Case *row = *state;
  Tensor tensor = {0};
  assert_true(read_any(string_format(test_arena(), DATA "%s", row->name), &tensor, test_diags()));
  assert_string_equal(type_text(test_arena(), tensor.type), row->expected);
  for (int i = 0; i < 6; i++) {
    assert_true(element_as_real(tensor.type.dtype, tensor.data, i) == i);
  }
}

static void every_truncation_is_an_error(void **state) {
  (void)state;
  const char *const names[] = {"fortran.npy", "stored.npz", "compressed.npz", "zip64-stored.npz",
                               "bf16.safetensors"};
  for (int i = 0; i < COUNT_OF(names); i++) {
    Bytes bytes;
    assert_true(file_map(test_arena(), test_diags(),
                         string_format(test_arena(), DATA "%s", names[i]), &bytes));
    for (size_t size = 0; size < bytes.size; size++) {
      Diags *diags = test_diags();
      assert_false(read_any(test_write_bytes(names[i], bytes.data, size), &(Tensor){0}, diags));
      assert_int_equal(diags->error_count, 1);
    }
  }
}

static const Case refused_files[] = {{"objects.npy", "Python objects"},
                                     {"complex.npy", "'<c8'"},
                                     {"records.npy", "records"},
                                     {"bzip2.npz", "tensor 'w': it is compressed by method 12"},
                                     {"absent.npy", "No such file"}};

static void file_is_refused(void **state) {
  const Case *row = *state;
  Diags *diags = test_diags();
  assert_false(read_any(string_format(test_arena(), DATA "%s", row->name), &(Tensor){0}, diags));
  assert_contains(test_messages(diags), row->expected);
}

#define ENTRY(key, dtype, shape, range)                                                            \
  "\"" key "\":{\"dtype\":\"" dtype "\",\"shape\":" shape ",\"data_offsets\":" range "}"

// Each header is followed by eight bytes.
static const Case bad_headers[] = {
    {"{" ENTRY("w", "F32", "[250000000000]", "[0,1000000000000]") "}",
     "ends at byte 1,000,000,000,000 of 8"},
    {"{" ENTRY("w", "F32", "[4294967296,4294967296,4294967296,4294967296]", "[0,0]") "}",
     "more than 2^127"},
    {"{" ENTRY("w", "F32", "[3]", "[0,8]") "}", "f32[3] takes 12 bytes"},
    {"{" ENTRY("w", "F32", "[-2]", "[0,8]") "}", "shape must be a list of sizes"},
    {"{" ENTRY("w", "F32", "[2]", "[8,0]") "}", "not a range"},
    {"{" ENTRY("w", "F8_E4M3", "[4]", "[0,8]") "}", "f8[4] takes 4 bytes"},
    {"{" ENTRY("w", "F32", "[1]", "[0,4]") "}", "4 bytes at the end"},
    {"{" ENTRY("v", "F32", "[2]", "[0,8]") "," ENTRY("w", "F32", "[1]", "[4,8]") "}",
     "does not start where"},
    {"{" ENTRY("w", "F32", "[1]", "[0,4]") "," ENTRY("w", "F32", "[1]", "[4,8]") "}",
     "the key 'w' is given twice, at byte 55"},
    {"{" ENTRY("w", "F32", "[0,9223372036854775808]", "[0,0]") "}",
     "shape must be a list of sizes"},
    {"{" ENTRY("w", "F32", "[2]", "[0,8]") ",}", "the header is not valid JSON"},
    {"{w:1}", "the header is not valid JSON: invalid char in json text, at byte 2"},
    {"{\"w\":1}", "no dtype"},
};

static void header_is_refused(void **state) {
  const Case *row = *state;
  Text file = text_new(test_arena());
  text_add_bytes(&file, &(uint64_t){strlen(row->name)}, 8);
  text_printf(&file, "%s12345678", row->name);
  Diags *diags = test_diags();
  assert_false(safetensors_parse(test_arena(), "f", text_bytes(&file), &(TensorList){0}, diags,
                                 test_limits()));
  assert_contains(test_messages(diags), row->expected);
}

static void npy_is_written_as_numpy_writes_it(void **state) {
  (void)state;
  Tensor tensor = {type_of(DTYPE_F64, SHAPE(size_of(2), size_of(3))), (double[]){0, 1, 2, 3, 4, 5}};
  assert_true(npy_write(test_arena(), test_path("out.npy"), tensor, test_diags()));
  assert_memory_equal(test_read(test_path("out.npy")), test_read(DATA "f64.npy"), 128 + 48);
}

static void an_archive_may_be_empty(void **state) {
  (void)state;
  TensorList tensors = {0};
  assert_true(
      checkpoint_read(test_arena(), DATA "empty.npz", &tensors, test_diags(), test_limits()));
  assert_int_equal(tensors.count, 0);
}

static void stored_members_are_checked_and_used_in_place(void **state) {
  (void)state;
  Bytes file;
  assert_true(file_map(test_arena(), test_diags(), DATA "stored.npz", &file));
  uint8_t *copy = COPY_ARRAY(test_arena(), uint8_t, file.data, file.size);
  uint8_t *values = memmem(copy, file.size, (float[]){0, 1, 2, 3, 4, 5}, 6 * sizeof(float));
  TensorList tensors = {0};
  Diags *diags = test_diags();
  assert_true(
      npz_parse(test_arena(), "f", (Bytes){copy, file.size}, &tensors, diags, test_limits()));
  assert_ptr_equal(tensors.items[0].tensor.data, values);
  values[0] ^= 1;
  assert_false(
      npz_parse(test_arena(), "f", (Bytes){copy, file.size}, &tensors, diags, test_limits()));
  assert_contains(test_messages(diags),
                  "tensor 'w': the archive is truncated or damaged in its data");
}

static void members_count_against_the_limit_on_memory(void **state) {
  (void)state;
  Limits limits = *test_limits();
  limits.value[LIMIT_MEMORY] = 2 * (128 + 24) - 1; // Two members, each with a header of 128 bytes.
  Diags *diags = test_diags();
  assert_false(
      checkpoint_read(test_arena(), DATA "zip64-compressed.npz", &(TensorList){0}, diags, &limits));
  assert_contains(test_messages(diags), "304, where 303 is the most");
}

static void shards_stay_beside_their_index(void **state) {
  (void)state;
  Diags *diags = test_diags();
  assert_false(read_any(test_write("i.json", "{\"weight_map\": {\"w\": \"../w.safetensors\"}}"),
                        &(Tensor){0}, diags));
  assert_contains(test_messages(diags), "beside the index");
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(every_truncation_is_an_error),
                                     cmocka_unit_test(npy_is_written_as_numpy_writes_it),
                                     cmocka_unit_test(an_archive_may_be_empty),
                                     cmocka_unit_test(stored_members_are_checked_and_used_in_place),
                                     cmocka_unit_test(members_count_against_the_limit_on_memory),
                                     cmocka_unit_test(shards_stay_beside_their_index)};
  return cmocka_run_group_tests(tests, NULL, NULL) + run_rows(file_is_read, good_files) +
         run_rows(file_is_refused, refused_files) + run_rows(header_is_refused, bad_headers);
}
