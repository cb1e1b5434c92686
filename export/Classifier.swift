// A portable classifier on iOS. Written against LiteRT's source, and not compiled or run.
// It needs the pod TensorFlowLiteSwift, version 2.17.0 or later.
// Put model.tflite and model.tflite.json in the app's bundle, and use each classifier from one thread at a time.

import Foundation
import TensorFlowLite

// A part of the text. For an entity, `thing` has its name, codes and concepts.
struct Span {
    let range: Range<String.Index>
    let thing: [String: Any]
    let flags: [String: Bool]
}

// `fields` has the whole answer, under the keys that `tcv predict` prints. A field that is null there is absent.
struct Answer {
    let fields: [String: Any]
    var label: String? { fields["label"] as? String }
    var probability: Float { fields["probability"] as? Float ?? 0 }
    var reason: String? { fields["reason"] as? String }
    var truncated: Bool { fields["truncated"] as? Bool ?? false }
    var unfamiliar: Bool { fields["unfamiliar"] as? Bool ?? false }
    var entities: [Span] { fields["entities"] as? [Span] ?? [] }
}

// A text that does not fit keeps as many characters of its two ends as do.
private struct Encoded {
    let text: String, bytes: Data, isCut: Bool
    private let head: Int, skipped: Int

    init(_ text: String, maxBytes: Int) {
        let whole = Array(text.utf8), gap = Array("\n\n".utf8), half = (maxBytes - gap.count) / 2
        let startsCharacter = { (byte: UInt8) in byte & 0xC0 != 0x80 }
        var start = whole[...], read = whole
        if whole.count > maxBytes {
            start = whole[..<whole[...half].lastIndex(where: startsCharacter)!]
            read = Array(start) + gap + whole.suffix(half).drop { !startsCharacter($0) }
        }
        self.text = text
        bytes = Data(read) + Data(count: maxBytes - read.count)
        isCut = whole.count > maxBytes
        head = start.filter(startsCharacter).count
        skipped = text.unicodeScalars.count - read.filter(startsCharacter).count
    }

    // Turns the number of a character that the model read into an index of the text.
    func place(_ count: Int) -> String.Index {
        text.unicodeScalars.index(text.startIndex, offsetBy: count > head ? count + skipped : count)
    }
}

final class Classifier {
    private struct Field: Decodable {
        let name, kind, output: String
        let names: [String?]?, flags: [String]?, table: String?
    }

    private struct Description: Decodable {
        let fields: [Field], outputs: [String], max_bytes: Int
    }

    private let description: Description
    private let tables: [String: Any]
    private let interpreter: Interpreter

    init(model: URL) throws {
        let json = try Data(contentsOf: model.appendingPathExtension("json"))
        description = try JSONDecoder().decode(Description.self, from: json)
        tables = try JSONSerialization.jsonObject(with: json) as? [String: Any] ?? [:]
        interpreter = try Interpreter(modelPath: model.path)
        try interpreter.allocateTensors()
    }

    func predict(_ text: String) throws -> Answer {
        let encoded = Encoded(text, maxBytes: description.max_bytes)
        try interpreter.copy(encoded.bytes, toInputAt: 0)
        try interpreter.invoke()
        var answer: [String: Any] = [:]
        for field in description.fields {
            let output = try interpreter.output(at: description.outputs.firstIndex(of: field.output)!)
            let numbers = output.data.withUnsafeBytes { Array($0.bindMemory(to: Float.self)) }
            answer[field.name] = decode(field, numbers, encoded)
        }
        if encoded.isCut { answer["truncated"] = true }
        return Answer(fields: answer)
    }

    // The model has made every decision, so this only turns numbers into names.
    private func decode(_ field: Field, _ numbers: [Float], _ encoded: Encoded) -> Any? {
        switch field.kind {
        case "flag": return numbers[0] > 0
        case "name": return field.names![Int(numbers[0])]
        case "shares": return Dictionary(uniqueKeysWithValues: zip(field.names!.compactMap { $0 }, numbers).filter { $0.1 > 0 })
        case "span": return spans(field, numbers, encoded).first
        case "spans": return spans(field, numbers, encoded)
        case "vector": return numbers
        default: return numbers[0]
        }
    }

    private func spans(_ field: Field, _ numbers: [Float], _ encoded: Encoded) -> [Span] {
        let flags = field.flags ?? [], table = tables[field.table ?? ""] as? [[String: Any]]
        return stride(from: 0, to: numbers.count, by: 3 + flags.count).filter { numbers[$0 + 2] > 0 }.map { at in
            let marks = Dictionary(uniqueKeysWithValues: flags.enumerated().map { ($1, numbers[at + 3 + $0] > 0) })
            let range = encoded.place(Int(numbers[at]))..<encoded.place(Int(numbers[at + 1]))
            return Span(range: range, thing: table?[Int(numbers[at + 2])] ?? [:], flags: marks)
        }
    }
}
