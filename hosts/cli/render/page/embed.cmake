# Joins the page's files into one, and writes that to OUTPUT as the C string PAGE_TEMPLATE.

cmake_minimum_required(VERSION 3.22)

# Adds a module to `script`, after those that it imports. They all come to share one scope.
function(add_module name)
  if(name IN_LIST added)
    return()
  endif()
  list(APPEND added ${name})
  file(READ ${CMAKE_CURRENT_LIST_DIR}/${name} text)
  string(REGEX MATCHALL "from \"\\./[a-z_]+\\.js" imports "${text}")
  foreach(import ${imports})
    string(REGEX REPLACE ".*/" "" imported ${import})
    add_module(${imported})
  endforeach()
  string(REGEX REPLACE "import {[^}]*} from \"[^\"]*\";\n" "" text "${text}")
  string(REPLACE "\nexport " "\n" text "${text}")
  set(script "${script}\n${text}" PARENT_SCOPE)
  set(added ${added} PARENT_SCOPE)
endfunction()

add_module(main.js)
file(READ ${CMAKE_CURRENT_LIST_DIR}/page.css style)
file(READ ${CMAKE_CURRENT_LIST_DIR}/page.html page)
string(REPLACE "<link rel=\"stylesheet\" href=\"page.css\">" "<style>\n${style}</style>"
       page "${page}")
string(REPLACE " src=\"main.js\">" ">${script}" page "${page}")

string(HEX "${page}" digits)
string(REGEX REPLACE "(..)" "0x\\1," bytes ${digits})
file(WRITE ${OUTPUT} "const unsigned char PAGE_TEMPLATE[] = {${bytes}0};\n")
