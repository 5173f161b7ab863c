// What mimalloc needs of this header, which Zig lacks.
#pragma once

enum { kCCSuccess = 0 };
