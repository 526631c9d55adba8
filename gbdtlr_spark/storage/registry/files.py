"""A version's files, which one job may delete while another has the version served.

No lock keeps the two apart. Each holds the files in memory, takes its step, and then looks at what the other did. So
whichever ends last finds a listed version without its files, and puts them back.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.storage.folder import Folder
from gbdtlr_spark.storage.model_folder import MODEL, checked_files
from gbdtlr_spark.storage.writer import Writer


@dataclass(frozen=True)
class VersionFiles:
    registry: Folder
    name: str

    @property
    def folder(self) -> Folder:
        return self.registry / "versions" / self.name

    def read(self) -> dict[str, bytes]:
        """Nothing, if the version is absent or damaged."""
        with suppress(UserError):
            return checked_files(self.folder)
        return {}

    def write(self, files: Mapping[str, bytes]) -> None:
        """Two runs may bring equal models with different records. Either will do, but not a mixture."""
        try:
            Writer(self.folder, MODEL, overwrite=True, is_ours=True).write(files)
        except UserError:
            if not self.read():
                raise

    def restore(self, files: Mapping[str, bytes]) -> None:
        if self.read().keys() < files.keys():
            self.write(files)

    def delete(self) -> None:
        (self.registry / "versions").delete(self.name)
