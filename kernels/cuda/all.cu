// The one module that the binary embeds.
#include "count.cu"
#include "gather.cu"
#include "hash.cu"
#include "numeric.cu"
#include "permute.cu"
#include "table.cu"
