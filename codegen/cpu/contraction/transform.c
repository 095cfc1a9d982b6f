// The transforms between patches of an image and their points.
//
// A patch takes a small matrix along each axis in turn, through a buffer on the stack. The
// innermost loops run along a chunk of the channels, so that memory is read and written in order.
#include "codegen/cpu/contraction/generators.h"

enum { CHUNK = 64 };

// Where a line of vectors lies, and how far on the same line of the next patch does, if that is
// worth fetching now.
typedef struct {
  Val at[MAX_POINTS];
  int64_t next;
  bool streams; // Stores to it bypass the caches.
  // If not null, `at` is channel 0 of channels that lie in runs, and the chunk starts at `first`.
  const Transform *runs;
  Val first;
} Line;

static Line line_of(Emitter *e, Val first, int64_t stride, int64_t next) {
  Line line = {.next = next};
  for (int i = 0; i < MAX_POINTS; i++) {
    line.at[i] = floats_on(e, first, i * stride);
  }
  return line;
}

static Val channel_offset(Emitter *e, const Line *line, Val channel) {
  if (!line->runs) {
    return channel;
  }
  channel = index_add(e, line->first, channel);
  return index_add(e,
                   index_times(e, index_div(e, channel, line->runs->run), line->runs->run_stride),
                   index_rem(e, channel, line->runs->run));
}

static void prefetch_next(Emitter *e, const Line *line, int64_t count, Val channel,
                          Purpose purpose) {
  for (int i = 0; line->next != 0 && i < count; i++) {
    emit_prefetch(e, floats_on(e, emit_address(e, DTYPE_F32, line->at[i], channel), line->next),
                  purpose);
  }
}

// Takes `width` channels of one line through the matrix.
static void emit_line(Emitter *e, const Matrix *matrix, Line from, Line to, Val width) {
  Loop channel = loop_begin(e, "channel", index_const(e, 0), width, e->cpu->lanes, NULL, 0);
  Val offset = channel_offset(e, &from, channel.index);
  prefetch_next(e, &from, matrix->columns, offset, FOR_READING);
  prefetch_next(e, &to, matrix->rows, channel.index, FOR_WRITING);
  Val outputs[MAX_POINTS];
  emit_matrix_product(e, *matrix, from.at, offset, outputs);
  for (int i = 0; i < matrix->rows; i++) {
    Val place = emit_address(e, DTYPE_F32, to.at[i], channel.index);
    (to.streams ? emit_streaming_store : emit_store)(e, outputs[i], place);
  }
  loop_end(e, &channel);
}

// From a pixel of one patch to the same pixel of the next.
static int64_t next_patch(const Transform *transform, int slot) {
  const PatchAxis *axis = transform->across.patches > 1 ? &transform->across : &transform->down;
  return axis->patches > 1 ? axis->step * axis->pixels.strides[slot] : 0;
}

// One chunk of the channels of one patch.
typedef struct {
  Loop patches, chunks;
  Val top, left, width;
  Cursor corner;
  Val points;
} Piece;

static Piece piece_begin(Emitter *e, const Transform *transform, Cursor images, Val points,
                         Range patches, Range channels) {
  const PatchAxis *down = &transform->down, *across = &transform->across;
  Piece piece = {.patches = loop_begin(e, "patch", patches.begin, patches.end, 1, NULL, 0)};
  Val patch = piece.patches.index;
  Val line = index_div(e, patch, across->patches);
  piece.top =
      index_plus(e, index_times(e, index_rem(e, line, down->patches), down->step), -down->before);
  piece.left = index_plus(e, index_times(e, index_rem(e, patch, across->patches), across->step),
                          -across->before);
  images = cursor_along(e, images, &transform->images, index_div(e, line, down->patches));
  images = cursor_along(e, images, &down->pixels, piece.top);
  images = cursor_along(e, images, &across->pixels, piece.left);
  if (transform->group < transform_patches(transform)) {
    points = strides_on(e, points, index_div(e, patch, transform->group), transform->group_stride);
    patch = index_rem(e, patch, transform->group);
  }
  points = strides_on(e, points, patch, transform->patch_stride);

  piece.chunks = loop_begin(e, "chunk", channels.begin, channels.end, CHUNK, NULL, 0);
  Val first = piece.chunks.index;
  piece.width = index_min(e, index_sub(e, channels.end, first), index_const(e, CHUNK));
  piece.corner = cursor_along(e, images, &transform->channels, first);
  piece.points = emit_address(e, DTYPE_F32, points, first);
  return piece;
}

static void piece_end(Emitter *e, Piece *piece) {
  loop_end(e, &piece->chunks);
  loop_end(e, &piece->patches);
}

// Input or output x of line y of a patch.
typedef struct {
  Cursor cursor;
  Val inside; // Null if it lies inside the image in every patch.
} Pixel;

// Whether pixels `first` to `last` of some patch lie outside the image.
static bool may_cross(const PatchAxis *axis, int64_t first, int64_t last) {
  return first < axis->before ||
         (axis->patches - 1) * axis->step - axis->before + last >= axis->pixels.count;
}

static Val also_inside(Emitter *e, Val inside, const PatchAxis *axis, Val position) {
  Val within = index_within(e, position, axis->pixels.count);
  return inside ? LLVMBuildAnd(e->builder, inside, within, "") : within;
}

static void find_pixels(Emitter *e, const Transform *transform, const Piece *piece, Val y,
                        int64_t lines, int64_t count, Pixel *pixels) {
  const PatchAxis *down = &transform->down, *across = &transform->across;
  Val row = y, column = index_const(e, 0);
  int64_t width = count, last_row = lines - 1;
  if (transform->quadrants) {
    column = index_times(e, index_rem(e, y, 2), 2);
    row = index_times(e, index_div(e, y, 2), 2);
    width = 2;
    last_row = down->step - 2;
  }
  Cursor line =
      cursor_along(e, cursor_along(e, piece->corner, &down->pixels, row), &across->pixels, column);
  row = index_add(e, piece->top, row);
  for (int64_t x = 0; x < count; x++) {
    int64_t below = x / width, right = x % width;
    Cursor cursor = cursor_along(e, line, &down->pixels, index_const(e, below));
    pixels[x] = (Pixel){.cursor = cursor_along(e, cursor, &across->pixels, index_const(e, right))};
    if (may_cross(down, below, last_row + below)) {
      pixels[x].inside = also_inside(e, NULL, down, index_plus(e, row, below));
    }
    if (may_cross(across, right, right)) {
      pixels[x].inside =
          also_inside(e, pixels[x].inside, across, index_plus(e, piece->left, right));
    }
  }
}

// Then `down` is 1, and the buffer on the stack is not needed.
static bool is_one_line(const Transform *transform) {
  return transform->down.matrix.rows * transform->down.matrix.columns == 1;
}

// Where every `step`-th point from `first` on is to be written.
static Line line_of_points(Emitter *e, const Transform *transform, Val first, int64_t step) {
  int64_t bytes = transform_points(transform) * transform->point_stride * (int64_t)sizeof(float);
  bool fetches = bytes > e->cpu->l2_bytes && !transform->streams;
  Line line = line_of(e, first, step * transform->point_stride,
                      fetches ? smaller(transform->patch_stride, CHUNK) : 0);
  line.streams = transform->streams;
  return line;
}

void emit_spread(Emitter *e, const Transform *transform, Val images, Val points, Range patches) {
  const Matrix *down = &transform->down.matrix, *across = &transform->across.matrix;
  int64_t line_floats = across->rows * CHUNK;
  Val halfway = emit_local_array(e, DTYPE_F32, down->columns * line_floats);
  Val zeros = emit_local_array(e, DTYPE_F32, CHUNK);
  for (int i = 0; i < CHUNK; i += e->cpu->lanes) {
    emit_store(e, zero_vector(e), floats_on(e, zeros, i));
  }
  Range channels = {index_const(e, 0), index_const(e, transform->channels.count)};
  Piece piece = piece_begin(e, transform, (Cursor){{images}}, points, patches, channels);

  Loop y = loop_count(e, "y", down->columns, NULL, 0);
  Pixel pixels[MAX_POINTS];
  find_pixels(e, transform, &piece, y.index, down->columns, across->columns, pixels);
  Line from = {.next = next_patch(transform, SLOT_A)};
  if (transform->run > 0) {
    from = (Line){.next = divide_up(CHUNK, transform->run) * transform->run_stride,
                  .runs = transform,
                  .first = piece.chunks.index};
  }
  for (int x = 0; x < across->columns; x++) {
    Val pixel = pixels[x].cursor.at[SLOT_A];
    from.at[x] = pixels[x].inside ? emit_select(e, pixels[x].inside, pixel, zeros) : pixel;
  }
  emit_line(e, across, from,
            is_one_line(transform)
                ? line_of_points(e, transform, piece.points, 1)
                : line_of(e, strides_on(e, halfway, y.index, line_floats), CHUNK, 0),
            piece.width);
  loop_end(e, &y);

  if (!is_one_line(transform)) {
    Loop x = loop_count(e, "x", across->rows, NULL, 0);
    emit_line(e, down, line_of(e, strides_on(e, halfway, x.index, CHUNK), line_floats, 0),
              line_of_points(e, transform,
                             strides_on(e, piece.points, x.index, transform->point_stride),
                             across->rows),
              piece.width);
    loop_end(e, &x);
  }
  piece_end(e, &piece);
  if (transform->streams) {
    emit_end_of_streaming(e);
  }
}

// Stores one vector of channels for each pixel of a line that lies inside the image.
static void emit_pixels(Emitter *e, const Collection *collection, const Pixel *pixels, Val channel,
                        const Val *sums, int lanes) {
  Destination to = {.epilogue = &collection->epilogue, .columns = &collection->transform.channels};
  int count = (int)collection->transform.across.matrix.rows;
  Result results[MAX_POINTS];
  for (int x = 0; x < count; x++) {
    Cursor cursor = cursor_along(e, pixels[x].cursor, to.columns, channel);
    for (int slot = SLOT_RESULT; slot < slots_with(to.epilogue); slot++) {
      int64_t next = next_patch(&collection->transform, slot);
      if (next != 0) {
        emit_prefetch(e, floats_on(e, cursor.at[slot], next), slot_purpose(slot));
      }
    }
    results[x] = (Result){sums[x], cursor, lanes, pixels[x].inside};
  }
  emit_results(e, &to, results, count);
}

// A pixel outside the image reads its extras at the corner of the patch, which is always inside.
static void redirect_extras(Emitter *e, Pixel *pixel, Cursor corner) {
  for (int slot = SLOT_RESULT + 1; pixel->inside && slot < SLOT_COUNT; slot++) {
    Val *extra = &pixel->cursor.at[slot];
    if (*extra != corner.at[slot]) {
      *extra = emit_select(e, pixel->inside, *extra, corner.at[slot]);
    }
  }
}

static void emit_result_line(Emitter *e, const Collection *collection, Line from,
                             const Pixel *pixels, Val width) {
  int lanes = e->cpu->lanes;
  int rest = (int)(collection->transform.channels.count % lanes);
  Loop channel = loop_begin(e, "channel", index_const(e, 0), width, lanes, NULL, 0);
  Val sums[MAX_POINTS];

  emit_matrix_product(e, collection->transform.across.matrix, from.at, channel.index, sums);
  if (rest == 0) {
    emit_pixels(e, collection, pixels, channel.index, sums, lanes);
  } else {
    Branch full =
        branch_begin(e, index_less(e, index_plus(e, channel.index, rest), width), NULL, 0);
    emit_pixels(e, collection, pixels, channel.index, sums, lanes);
    branch_else(e, &full);
    emit_pixels(e, collection, pixels, channel.index, sums, rest);
    branch_end(e, &full);
  }
  loop_end(e, &channel);
}

void emit_collect(Emitter *e, const Collection *collection, Val points, Cursor images,
                  Range patches, Range channels) {
  const Transform *transform = &collection->transform;
  const Matrix *down = &transform->down.matrix, *across = &transform->across.matrix;
  int64_t line_floats = across->columns * CHUNK;
  Val halfway = emit_local_array(e, DTYPE_F32, down->rows * line_floats);
  Piece piece = piece_begin(e, transform, cursor_of_results(images), points, patches, channels);

  if (!is_one_line(transform)) {
    Loop x = loop_count(e, "x", across->columns, NULL, 0);
    emit_line(e, down,
              line_of(e, strides_on(e, piece.points, x.index, transform->point_stride),
                      across->columns * transform->point_stride, 0),
              line_of(e, strides_on(e, halfway, x.index, CHUNK), line_floats, 0), piece.width);
    loop_end(e, &x);
  }

  Loop y = loop_count(e, "y", down->rows, NULL, 0);
  Line from = is_one_line(transform)
                  ? line_of(e, piece.points, transform->point_stride, 0)
                  : line_of(e, strides_on(e, halfway, y.index, line_floats), CHUNK, 0);
  Pixel pixels[MAX_POINTS];
  find_pixels(e, transform, &piece, y.index, down->rows, across->rows, pixels);
  for (int x = 0; x < across->rows; x++) {
    redirect_extras(e, &pixels[x], piece.corner);
  }
  emit_result_line(e, collection, from, pixels, piece.width);
  loop_end(e, &y);
  piece_end(e, &piece);
}
