# cmake -DFOLDER=<folder> -DOUTPUT=<file.cpp> -P fingerprint.cmake
# Writes a hash of the folder's files, which does not depend on where the folder is.
file(GLOB_RECURSE files RELATIVE ${FOLDER} ${FOLDER}/*)
foreach(file IN LISTS files)
  file(SHA256 ${FOLDER}/${file} hash)
  string(APPEND listing "${hash} ${file}\n")
endforeach()
string(SHA256 fingerprint "${listing}")
file(WRITE ${OUTPUT} "namespace warpwright::generator {
extern const char* const assembler_fingerprint = \"${fingerprint}\";
}
")
