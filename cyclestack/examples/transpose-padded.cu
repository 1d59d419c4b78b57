// The tiled transpose with one more word in each row, which spreads a column over all banks.
#define PAD 1
#include "transpose-tiled.cu"
