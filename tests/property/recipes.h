// The expressions that random models are made of. In them:
//
//   $x      the tensor to go on from      $N  its number of spatial axes
//   $y      another of the same shape     $d  one of its axes
//   $i      a new input of that shape     $c  a number of channels or features
//   {a|b}   one of these                  $s  a spatial size
//   <a|b>   a list with one of these for each spatial axis
//
// An expression that netc refuses is dropped.
#pragma once

enum { ANY_RANK = 0, SPATIAL = -1 };

typedef struct {
  int rank; // Of $x.
  int weight;
  const char *text;
} Recipe;

// Ends with a zeroed one.
extern const Recipe recipes[];

// The `def`s that recipes call.
extern const char *const recipe_defs[];
