"""What builds with a distribution's compilers builds here."""

from kit.project import HEAD, Project

STARTS = "smoke: [{run: [bin/app], expect: hello}]\n"
USES_A_LIBRARY = '#include <stdio.h>\nint f(void);\nint main(void) { printf("hello %d", f()); }'


def test_a_program_links_a_library_that_has_needs_of_its_own(tmp_path):
    lists = """
    cmake_minimum_required(VERSION 3.24)
    project(app C CXX)
    find_package(OpenMP REQUIRED)
    add_library(f SHARED f.cpp)
    target_link_libraries(f PRIVATE OpenMP::OpenMP_CXX)
    add_executable(app main.c)
    target_link_libraries(app f)
    set_target_properties(app PROPERTIES LINKER_LANGUAGE C)
    install(TARGETS app f)
    """
    library = '#include <omp.h>\n#include <string>\nextern "C" int f() { return std::to_string(omp_in_parallel())[0]; }'
    config = HEAD.replace("toolkit:", "arch: [x86_64, aarch64], toolkit:") + "parts: {app: {}}\n" + STARTS
    files = {"CMakeLists.txt": lists, "f.cpp": library, "main.c": USES_A_LIBRARY, "matrix.yaml": config}
    assert len(Project(tmp_path, files).json("release", "--version", "1")["targets"]) == 2
