# Run at each build: writes OUT, which says what Muster was built from.
execute_process(COMMAND git -C ${SOURCE} describe --always --dirty --abbrev=40 --exclude=*
  OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
file(CONFIGURE OUTPUT ${OUT} CONTENT [[
{"muster": "@VERSION@", "commit": "@commit@", "compiler": "@COMPILER@", "libtorch": "@TORCH@", "highway": "@HIGHWAY@"}
]])
