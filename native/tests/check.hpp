// The two assertions of the C++ tests. A failure names its line and ends the program.
#pragma once

#include <cstdio>
#include <cstdlib>

#define CHECK(...)                                                                     \
  do {                                                                                 \
    if (!(__VA_ARGS__)) {                                                              \
      std::fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #__VA_ARGS__); \
      std::exit(1);                                                                    \
    }                                                                                  \
  } while (false)

#define CHECK_THROWS(expression, Type) \
  do {                                 \
    bool thrown = false;               \
    try {                              \
      (void)(expression);              \
    } catch (const Type&) {            \
      thrown = true;                   \
    }                                  \
    CHECK(thrown&& #expression);       \
  } while (false)
